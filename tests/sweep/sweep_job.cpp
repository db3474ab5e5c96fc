// A job that meets one failing call after another, and checks what each leaves.
//   sweep-job loop MODE FOLDER PIECES   repeats a checkpoint while failures are made, and allows one for MPI_Finalize
//   sweep-job die MODE FOLDER PIECES    writes FOLDER/last, and is killed
// With an error or without, each write that has succeeded must be in the file once it has been flushed. Without one, it
// must be there at once.

#include <fmt/format.h>
#include <mpi.h>

#include <csignal>
#include <cstring>
#include <string>
#include <vector>

#include "tests/sweep/control.hpp"

namespace pmembb::sweep {
namespace {

constexpr int kPiece = 100;

int pieces = 0;  // For each rank.
Control* control = nullptr;
int rank = 0;
int ranks = 1;
int errors = 0;

[[noreturn]] void fail(const std::string& what) {
  fmt::print(stderr, "WRONG: {}, after {}\n", what, control->last_failure.data());
  MPI_Abort(MPI_COMM_WORLD, 2);
  std::abort();
}

void count_error(MPI_File* /*file*/, int* /*code*/, ...) { ++errors; }

int on_any_rank(int value) {
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
  return value;
}

void allow_failure(bool allowed) {
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) control->failures_allowed = allowed ? 1 : -1;
  MPI_Barrier(MPI_COMM_WORLD);
}

char byte_at(int64_t offset) { return static_cast<char>(1 + offset / kPiece % 251); }

class Checkpoint {
 public:
  Checkpoint(std::string path, const char* mode) : path_(std::move(path)), mode_(mode) {}

  bool open(int access = MPI_MODE_CREATE | MPI_MODE_RDWR) {
    return with_hint("pmembb_drain", mode_,
                     [&](MPI_Info info) { return MPI_File_open(MPI_COMM_WORLD, path_.c_str(), access, info, &file_); });
  }
  void sync() { MPI_File_sync(file_); }
  void flush() {
    with_hint("pmembb_flush", "wait", [&](MPI_Info info) { return MPI_File_set_info(file_, info); });
  }
  void close() { MPI_File_close(&file_); }
  void grow() { MPI_File_set_size(file_, static_cast<MPI_Offset>(grown_size())); }

  // The ranks' pieces interleave.
  void write(int first, int end) {
    for (int index = first; index < end; ++index) {
      const int64_t offset = (int64_t{index} * ranks + rank) * kPiece;
      const std::string bytes(kPiece, byte_at(offset));
      if (MPI_File_write_at(file_, offset, bytes.data(), kPiece, MPI_BYTE, MPI_STATUS_IGNORE) == MPI_SUCCESS) {
        written_.push_back(offset);
      }
    }
  }

  void check_by_reading() {
    std::string bytes(grown_size(), '\0');
    if (MPI_File_read_at(file_, 0, bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, MPI_STATUS_IGNORE) ==
        MPI_SUCCESS) {
      compare(bytes, "a read");
    }
  }

  void check_real_file() const {
    std::string bytes(grown_size(), '\0');
    const int file = ::open(path_.c_str(), O_RDONLY);
    posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
    if (pread(file, bytes.data(), bytes.size(), 0) < 0 && !written_.empty()) fail("the real file cannot be read");
    ::close(file);
    compare(bytes, "the real file");
  }

 private:
  static size_t grown_size() { return static_cast<size_t>(pieces + 1) * ranks * kPiece; }

  template <typename Call>
  static bool with_hint(const char* key, const char* value, Call&& call) {
    MPI_Info info = MPI_INFO_NULL;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    const int code = call(info);
    MPI_Info_free(&info);
    return code == MPI_SUCCESS;
  }

  void compare(const std::string& bytes, const char* source) const {
    for (const int64_t offset : written_) {
      if (bytes.compare(offset, kPiece, std::string(kPiece, byte_at(offset))) == 0) continue;
      fail(fmt::format("{} lacks the write at {}, with {} errors given", source, offset, errors));
    }
  }

  const std::string path_;
  const char* mode_;
  MPI_File file_ = MPI_FILE_NULL;
  std::vector<int64_t> written_;
};

void checkpoint_with_a_failure(const std::string& path, const char* mode) {
  Checkpoint checkpoint(path, mode);
  errors = 0;
  allow_failure(true);
  if (checkpoint.open()) {
    checkpoint.write(0, pieces / 2);
    checkpoint.check_by_reading();
    checkpoint.sync();
    checkpoint.write(pieces / 2, pieces);
    MPI_Barrier(MPI_COMM_WORLD);
    checkpoint.grow();
    checkpoint.close();
  }
  if (checkpoint.open(MPI_MODE_RDWR)) {
    checkpoint.check_by_reading();
    if (std::strcmp(mode, "sync") != 0) checkpoint.flush();
    checkpoint.close();
  }
  allow_failure(false);
  if (on_any_rank(errors) != 0) {
    errors = 0;
    if (!checkpoint.open()) fail("the file cannot be opened again");
    checkpoint.flush();
    checkpoint.close();
  }
  checkpoint.check_real_file();
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) MPI_File_delete(path.c_str(), MPI_INFO_NULL);
}

}  // namespace
}  // namespace pmembb::sweep

int main(int /*count*/, char** words) {
  using namespace pmembb::sweep;
  control = map_shared<Control>("SWEEP_CONTROL");
  MPI_Init(nullptr, nullptr);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  MPI_File_create_errhandler(count_error, &handler);
  MPI_File_set_errhandler(MPI_FILE_NULL, handler);
  const bool dies = std::strcmp(words[1], "die") == 0;
  const std::string folder = words[3];
  pieces = std::stoi(words[4]);

  // So few that a job which takes long must be hung.
  const auto is_late = [deadline = MPI_Wtime() + 20] { return on_any_rank(MPI_Wtime() > deadline ? 1 : 0) != 0; };
  for (int made = -1; !dies && made < 40 && !is_late() && made != on_any_rank(control->failures_made);) {
    made = on_any_rank(control->failures_made);
    checkpoint_with_a_failure(fmt::format("{}/{}", folder, made), words[2]);
  }

  // sweep.py checks this file. The job's end, or its death, must finish it.
  Checkpoint last(folder + "/last", words[2]);
  errors = 0;
  if (!last.open()) fail("the last file cannot be opened");
  last.write(0, pieces);
  if (errors != 0) fail("the last file cannot be written");
  // No barrier may end the burst.
  on_any_rank(0);
  if (rank == 0 && std::getenv("SWEEP_SPARE_THE_END") == nullptr) control->failures_allowed = 1;
  on_any_rank(0);
  if (dies) raise(SIGKILL);
  MPI_Finalize();
  if (errors != 0) fmt::print("an error was given\n");
}
