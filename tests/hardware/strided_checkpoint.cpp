// The MPI program of the hardware tests. Ranks write alternating blocks of one file, and rank 0 prints the file's
// pmembb_medium and pmembb_transport. Word i of the file is "CKPT" and then i, so that a test can recognise the data
// on a device or on the wire.

#include <mpi.h>

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

namespace {

using namespace std::chrono_literals;

constexpr int kBlockWords = 125;
constexpr int kBlocks = 1024;
constexpr uint64_t kTag = 0x54504b43;

[[noreturn]] void fail(const char* message) {
  std::fprintf(stderr, "%s\n", message);
  MPI_Abort(MPI_COMM_WORLD, 1);
  std::abort();
}

// The guests share the current folder, so files there signal between ranks without MPI.
void signal(const char* name) { std::ofstream(name).close(); }

void await(const char* name, const char* failure) {
  const auto deadline = std::chrono::steady_clock::now() + 60s;
  while (!std::filesystem::exists(name)) {
    if (std::chrono::steady_clock::now() > deadline) fail(failure);
    std::this_thread::sleep_for(100ms);
  }
}

class Checkpoint {
 public:
  explicit Checkpoint(const char* path) {
    MPI_Comm_size(MPI_COMM_WORLD, &ranks_);
    if (MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file_) != MPI_SUCCESS) {
      fail("cannot open the checkpoint");
    }
    MPI_File_set_errhandler(file_, MPI_ERRORS_ARE_FATAL);
  }
  Checkpoint(const Checkpoint&) = delete;
  ~Checkpoint() { MPI_File_close(&file_); }

  void write_and_sync(int rank) {
    View(rank);
    const std::vector<uint64_t> words = words_of(rank);
    MPI_File_write_at(file_, 0, words.data(), static_cast<int>(words.size()), MPI_UINT64_T, MPI_STATUS_IGNORE);
    MPI_File_sync(file_);
    MPI_Barrier(MPI_COMM_WORLD);
  }

  // Collective. Shows the blocks of `owner`.
  void View(int owner) {
    MPI_Datatype blocks;
    MPI_Type_vector(kBlocks, kBlockWords, ranks_ * kBlockWords, MPI_UINT64_T, &blocks);
    MPI_Type_commit(&blocks);
    MPI_File_set_view(file_, sizeof(uint64_t) * kBlockWords * owner, MPI_UINT64_T, blocks, "native", MPI_INFO_NULL);
    MPI_Type_free(&blocks);
  }

  void expect_view_holds(int owner) {
    std::vector<uint64_t> words(kBlocks * kBlockWords);
    MPI_File_read_at(file_, 0, words.data(), static_cast<int>(words.size()), MPI_UINT64_T, MPI_STATUS_IGNORE);
    if (words != words_of(owner)) fail("the read returned wrong data");
  }

  void print_hint(const char* key) {
    MPI_Info info;
    MPI_File_get_info(file_, &info);
    char value[MPI_MAX_INFO_VAL + 1] = "";
    int found = 0;
    MPI_Info_get(info, key, MPI_MAX_INFO_VAL, value, &found);
    MPI_Info_free(&info);
    std::printf("%s=%s\n", key, value);
  }

 private:
  std::vector<uint64_t> words_of(int owner) const {
    std::vector<uint64_t> words(kBlocks * kBlockWords);
    for (uint64_t i = 0; i < words.size(); ++i) {
      const uint64_t in_file = (i / kBlockWords * ranks_ + owner) * kBlockWords + i % kBlockWords;
      words[i] = in_file << 32 | kTag;
    }
    return words;
  }

  MPI_File file_ = MPI_FILE_NULL;
  int ranks_ = 0;
};

// Rank 1 stays outside MPI until rank 0 has read its blocks, so a read that needs the owner's help never ends.
void read_from_sleeper(Checkpoint& checkpoint, int rank) {
  checkpoint.View(1);
  if (rank == 1) {
    signal("asleep");
    await("read", "the read did not complete while its owner slept");
  } else {
    await("asleep", "the owner did not fall asleep");
    checkpoint.expect_view_holds(1);
    signal("read");
  }
}

void run(const std::string& scenario, const char* path) {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  Checkpoint checkpoint(path);
  checkpoint.write_and_sync(rank);
  if (rank == 0) {
    checkpoint.print_hint("pmembb_medium");
    checkpoint.print_hint("pmembb_transport");
  }
  if (scenario == "read-from-sleeper") {
    read_from_sleeper(checkpoint, rank);
  } else if (scenario == "sleep") {
    signal(rank == 0 ? "asleep0" : "asleep1");
    await("resume", "the drain did not finish while the ranks slept");
  } else if (scenario == "await-death") {
    signal("synced");
    await("resume", "the machine was not killed");
  } else if (scenario != "close") {
    fail("unknown scenario");
  }
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  if (argc != 3) fail("usage: strided-checkpoint close|read-from-sleeper|sleep|await-death FILE");
  run(argv[1], argv[2]);
  MPI_Finalize();
}
