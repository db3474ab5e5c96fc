// Does one small thing with a file, and prints as JSON what that has cost the slowest or the busiest node.
//   pmembb-costs checkpoint|one-piece|twenty-pieces|read|reads-beside-writers|nothing FILE
// `read` needs the file that `checkpoint` leaves. With several ranks on a node, its NFS requests count several times.

#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <sstream>

#include "bench/timing.hpp"

namespace pmembb::bench {
namespace {

constexpr int kPiece = 47008;
constexpr int kPiecesOfARank = 64;
constexpr int kReads = 200;

uint64_t packets_sent() {
  uint64_t packets = 0;
  std::ifstream("/sys/class/net/eth0/statistics/tx_packets") >> packets;
  return packets;
}

// Of all this node's NFS mounts.
uint64_t requests_sent() {
  std::ifstream lines("/proc/self/mountstats");
  uint64_t requests = 0;
  for (std::string line, name; std::getline(lines, line);) {
    uint64_t count = 0;
    std::istringstream(line) >> name >> count;
    if (name.ends_with(':') && name.front() >= 'A' && name.front() <= 'Z') requests += count;
  }
  return requests;
}

uint64_t sockets_open() {
  return std::ranges::count_if(std::filesystem::directory_iterator("/proc/self/fd"),
                               [](const auto& entry) { return entry.is_socket(); });
}

uint64_t over_ranks(uint64_t value, MPI_Op operation) {
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_UINT64_T, operation, MPI_COMM_WORLD);
  return value;
}

class Costs {
 public:
  explicit Costs(const char* path) : path_(path) {
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks_);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    figures_["sockets"] = over_ranks(sockets_open(), MPI_MAX);
  }

  void write(int pieces, int length) {
    measure([&] {
      open(MPI_MODE_CREATE | MPI_MODE_WRONLY);
      write_pieces(pieces, length);
      close();
    });
  }

  void read() {
    measure([&] {
      open(MPI_MODE_RDONLY);
      read_piece(rank_);
      close();
    });
  }

  // Each rank reads its own bytes, and so learns what the others hold. Only the reads after that one count.
  void read_beside_writers() {
    open(MPI_MODE_CREATE | MPI_MODE_RDWR);
    write_pieces(kPiecesOfARank, kPiece);
    MPI_Barrier(MPI_COMM_WORLD);
    read_piece(rank_);
    measure([&] {
      for (int read = 0; read < kReads; ++read) read_piece(read % kPiecesOfARank * ranks_ + rank_);
    });
    close();
  }

  void measure(const std::function<void()>& work) {
    uint64_t packets = 0;
    uint64_t requests = requests_sent();
    figures_["seconds"] = time_together([&] {
      packets = packets_sent();
      work();
      packets = packets_sent() - packets;
    });
    requests = requests_sent() - requests;
    figures_["all_packets"] = over_ranks(packets, MPI_SUM);
    figures_["packets"] = over_ranks(packets, MPI_MAX);
    figures_["nfs_requests"] = over_ranks(requests, MPI_SUM);
  }

  void print() const {
    if (rank_ == 0) fmt::print("{}\n", figures_.dump());
  }

 private:
  void open(int mode) { MPI_File_open(MPI_COMM_WORLD, path_, mode, MPI_INFO_NULL, &file_); }
  void close() {
    MPI_File_close(&file_);
    std::ignore = access("/pmembb-costs has closed its file", F_OK);  // For a trace.
  }
  char filler() const { return static_cast<char>('a' + rank_ % 26); }

  void write_pieces(int pieces, int length) {
    const std::string bytes(length, filler());
    for (int64_t piece = 0; piece < pieces; ++piece) {
      MPI_File_write_at(file_, (piece * ranks_ + rank_) * length, bytes.data(), length, MPI_BYTE, MPI_STATUS_IGNORE);
    }
  }

  void read_piece(int64_t piece) {
    std::string bytes(100, '\0');
    MPI_File_read_at(file_, piece * kPiece, bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, MPI_STATUS_IGNORE);
    if (bytes != std::string(bytes.size(), filler())) MPI_Abort(MPI_COMM_WORLD, 1);
  }

  const char* path_;
  int rank_ = 0;
  int ranks_ = 1;
  MPI_File file_ = MPI_FILE_NULL;
  nlohmann::json figures_;
};

}  // namespace
}  // namespace pmembb::bench

int main(int argc, char** argv) try {
  using namespace pmembb::bench;
  const std::map<std::string, std::function<void(Costs&)>> scenarios{
      {"checkpoint", [](Costs& costs) { costs.write(kPiecesOfARank, kPiece); }},
      {"one-piece", [](Costs& costs) { costs.write(1, 100); }},
      {"twenty-pieces", [](Costs& costs) { costs.write(20, 3000); }},
      {"read", &Costs::read},
      {"reads-beside-writers", &Costs::read_beside_writers},
      {"nothing", [](Costs& costs) { costs.measure([] {}); }}};
  if (argc != 3 || !scenarios.contains(argv[1])) throw std::invalid_argument("usage: pmembb-costs SCENARIO FILE");
  MPI_Init(&argc, &argv);
  Costs costs(argv[2]);
  scenarios.at(argv[1])(costs);
  costs.print();
  MPI_Finalize();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
