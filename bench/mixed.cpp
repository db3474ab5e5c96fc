// Runs programs that mix writes, overwrites, reads, syncs, barriers and resizes, and prints their times as JSON.
//   pmembb-mixed FOLDER REPETITIONS PROGRAMS
// PROGRAMS is a JSON array, which bench/sweep draws. Each piece begins and ends with a tag, and every read checks both.

#include <fmt/format.h>

#include <cstring>
#include <nlohmann/json.hpp>
#include <numeric>
#include <random>

#include "bench/timing.hpp"

namespace pmembb::bench {
namespace {

// The periods count calls, and are 0 for never.
struct MixedProgram {
  uint64_t seed;
  std::string pattern;    // Of new pieces: segmented, strided, backwards or random.
  std::string revisit;    // Which piece a read or an overwrite takes: first, next or random.
  std::string interface;  // independent, nonblocking, collective, view, collective view or shared.
  int piece;
  int calls;
  int files;
  double overwrites;
  double reads;
  int sync_every;
  int barrier_every;
  int resize_every;
  int size_every;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(MixedProgram, seed, pattern, revisit, interface, piece, calls, files, overwrites,
                                   reads, sync_every, barrier_every, resize_every, size_every)

// One rank's side of a program. All ranks take the same steps, each on pieces of its own.
class MixedRun {
 public:
  MixedRun(MixedProgram program, std::string folder)
      : program_(std::move(program)), folder_(std::move(folder)), buffer_(program_.piece, 'x') {
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks_);
    plan();
  }

  int64_t bytes() const { return std::ssize(steps_) * program_.piece; }

  // From open to close. A file whose drain was deferred is whole afterwards too.
  void write() {
    open(MPI_MODE_CREATE | MPI_MODE_RDWR);
    versions_.assign(places_.size(), 0);
    MPI_Offset end = 0;
    for (int call = 0; const Step& step : steps_) {
      const auto due = [&](int period) { return period != 0 && call % period == period - 1; };
      const MPI_File file = file_of(step.piece);
      end = std::max(end, offset_of(step.piece, ranks_ - 1, false) + program_.piece);
      if (due(program_.resize_every)) MPI_File_set_size(file, end);
      step.writes ? write_piece(step.piece) : read_piece(step.piece);
      if (MPI_Offset size = 0; due(program_.size_every)) MPI_File_get_size(file, &size);
      if (due(program_.sync_every)) MPI_File_sync(file);
      if (due(program_.barrier_every)) MPI_Barrier(MPI_COMM_WORLD);
      ++call;
    }
    MPI_Info hints = MPI_INFO_NULL;
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "pmembb_drain", "sync");
    for (const MPI_File file : std::getenv("OMPI_MCA_io_pmembb_drain") != nullptr ? files_ : decltype(files_)())
      MPI_File_set_info(file, hints);
    MPI_Info_free(&hints);
    close();
  }

  void restart() {
    open(MPI_MODE_RDONLY);
    for (size_t piece = 0; piece < places_.size(); ++piece) read_piece(piece);
    close();
  }

  void remove() const {
    for (int file = 0; rank_ == 0 && file < program_.files; ++file) MPI_File_delete(path(file).c_str(), MPI_INFO_NULL);
  }

 private:
  struct Step {
    size_t piece;
    bool writes;
  };
  static constexpr int kPartsInAView = 8;

  bool uses(std::string_view word) const { return program_.interface.find(word) != std::string::npos; }
  std::string path(int file) const { return fmt::format("{}/mixed.{}", folder_, file); }
  MPI_File file_of(size_t piece) const { return files_[piece % files_.size()]; }

  void plan() {
    std::mt19937_64 dice(program_.seed);
    size_t pieces = 0;
    for (size_t revisits = 0; std::ssize(steps_) < program_.calls;) {
      const double draw = std::uniform_real_distribution()(dice);
      if (pieces == 0 || draw >= program_.reads + program_.overwrites) {
        steps_.push_back({pieces++, true});
        continue;
      }
      const size_t choice = program_.revisit == "first" ? 0 : program_.revisit == "next" ? revisits++ : dice();
      steps_.push_back({choice % pieces, draw >= program_.reads});
    }
    std::vector<MPI_Offset> in_file((pieces + program_.files - 1) / program_.files);
    std::iota(in_file.begin(), in_file.end(), 0);
    if (program_.pattern == "backwards") std::ranges::reverse(in_file);
    if (program_.pattern == "random") std::ranges::shuffle(in_file, dice);
    for (size_t piece = 0; piece < pieces; ++piece) places_.push_back(in_file[piece / program_.files]);
    pieces_in_file_ = std::ssize(in_file);
  }

  MPI_Offset offset_of(size_t piece, int rank, bool in_view) const {
    const MPI_Offset place = places_[piece];
    if (in_view) return place * program_.piece;
    return (segmented_ ? rank * pieces_in_file_ + place : place * ranks_ + rank) * program_.piece;
  }

  void open(int mode) {
    files_.resize(program_.files);
    for (int number = 0; MPI_File & file : files_) {
      MPI_File_open(MPI_COMM_WORLD, path(number++).c_str(), mode, MPI_INFO_NULL, &file);
      if (view_) interleave(file);
    }
  }

  void interleave(MPI_File file) const {
    const int part = program_.piece / kPartsInAView;
    MPI_Datatype own = MPI_DATATYPE_NULL;
    MPI_Datatype tile = MPI_DATATYPE_NULL;
    MPI_Type_contiguous(part, MPI_BYTE, &own);
    MPI_Type_create_resized(own, 0, MPI_Aint{part} * ranks_, &tile);
    MPI_Type_commit(&tile);
    MPI_File_set_view(file, MPI_Offset{part} * rank_, MPI_BYTE, tile, "native", MPI_INFO_NULL);
    MPI_Type_free(&own);
    MPI_Type_free(&tile);
  }

  void close() {
    for (MPI_File& file : files_) MPI_File_close(&file);
  }

  // With the shared pointer, any rank's piece may be anywhere.
  uint64_t tag_of(size_t piece) const { return shared_ ? 1 : ((piece * ranks_ + rank_) << 32) + versions_[piece]; }

  template <typename Calls>
  void move(size_t piece, const Calls& calls) {
    const auto [independent, collective, nonblocking, shared] = calls;
    const MPI_File file = file_of(piece);
    const MPI_Offset offset = offset_of(piece, rank_, view_);
    MPI_Request request = MPI_REQUEST_NULL;
    if (shared_) {
      shared(file, buffer_.data(), program_.piece, MPI_BYTE, MPI_STATUS_IGNORE);
    } else if (nonblocking_) {
      nonblocking(file, offset, buffer_.data(), program_.piece, MPI_BYTE, &request);
      MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
      (collective_ ? collective : independent)(file, offset, buffer_.data(), program_.piece, MPI_BYTE,
                                               MPI_STATUS_IGNORE);
    }
  }

  std::array<char*, 2> tags() { return {buffer_.data(), buffer_.data() + buffer_.size() - sizeof(uint64_t)}; }

  void write_piece(size_t piece) {
    ++versions_[piece];
    const uint64_t tag = tag_of(piece);
    for (char* place : tags()) std::memcpy(place, &tag, sizeof tag);
    move(piece, std::make_tuple(MPI_File_write_at, MPI_File_write_at_all, MPI_File_iwrite_at, MPI_File_write_shared));
  }

  void read_piece(size_t piece) {
    for (char* place : tags()) std::memset(place, 0, sizeof(uint64_t));
    move(piece, std::make_tuple(MPI_File_read_at, MPI_File_read_at_all, MPI_File_iread_at, MPI_File_read_shared));
    const uint64_t tag = tag_of(piece);
    for (const char* place : tags()) {
      if (std::memcmp(place, &tag, sizeof tag) != 0)
        throw std::runtime_error(fmt::format("seed {}: piece {} of rank {} is wrong", program_.seed, piece, rank_));
    }
  }

  const MixedProgram program_;
  const std::string folder_;
  const bool view_ = uses("view"), shared_ = uses("shared"), nonblocking_ = uses("nonblocking");
  const bool collective_ = uses("collective");
  const bool segmented_ = program_.pattern == "segmented" && !view_;
  int rank_ = 0;
  int ranks_ = 1;
  std::vector<Step> steps_;
  std::vector<MPI_Offset> places_;  // Of each piece, among this rank's in its file.
  MPI_Offset pieces_in_file_ = 0;
  std::vector<uint64_t> versions_;
  std::vector<char> buffer_;
  std::vector<MPI_File> files_;
};

// The least of each phase's times. A slow program is not repeated.
nlohmann::json time_program(const MixedProgram& program, const std::string& folder, int repetitions) {
  MixedRun run(program, folder);
  double write = HUGE_VAL;
  double restart = HUGE_VAL;
  constexpr double kLongEnough = 0.1;
  for (int done = 0; done < repetitions && (done == 0 || done * (write + restart) < kLongEnough); ++done) {
    warm_free_memory(run.bytes());
    write = std::min(write, time_together([&] { run.write(); }));
    restart = std::min(restart, time_together([&] { run.restart(); }));
    run.remove();
  }
  return {{"write", write}, {"restart", restart}};
}

}  // namespace
}  // namespace pmembb::bench

int main(int argc, char** argv) try {
  using namespace pmembb::bench;
  if (argc != 4) throw std::invalid_argument("usage: pmembb-mixed FOLDER REPETITIONS PROGRAMS");
  MPI_Init(nullptr, nullptr);
  MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  for (const MixedProgram& program : nlohmann::json::parse(argv[3]).get<std::vector<MixedProgram>>()) {
    const nlohmann::json times = time_program(program, argv[1], std::stoi(argv[2]));
    if (rank == 0) fmt::print("{}\n", times.dump());
    std::fflush(stdout);
  }
  MPI_Finalize();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  std::_Exit(EXIT_FAILURE);  // mpiexec ends the other ranks.
}
