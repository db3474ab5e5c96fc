// One rank of a job in a generated history: performs its steps of a script, and notes what each returned.
//   history-rank SCRIPT NOTES
// A line of SCRIPT is `NUMBER RANKS OPERATION KEY=VALUE...`, and history.py lists the operations. For each step that
// has a result, the file NOTES/RANK gets the line `NUMBER ERROR VALUE LENGTH`, followed by LENGTH bytes that were read.

#include <fcntl.h>
#include <mpi.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <sstream>
#include <string>
#include <vector>

namespace {

struct Step {
  int number = 0;
  std::string ranks;
  std::string operation;
  std::map<std::string, std::string> arguments;

  const std::string& text(const char* key) const { return arguments.at(key); }
  int64_t operator[](const char* key) const { return std::stoll(text(key)); }
};

struct Result {
  int error = 0;  // An MPI error class, or errno for a POSIX step.
  int64_t value = 0;
  std::string bytes;
};

Step parse(const std::string& line) {
  Step step;
  std::istringstream words(line);
  words >> step.number >> step.ranks >> step.operation;
  for (std::string word; words >> word;) {
    const size_t equals = word.find('=');
    step.arguments[word.substr(0, equals)] = word.substr(equals + 1);
  }
  return step;
}

void require(bool condition, const char* what) {
  if (condition) return;
  std::perror(what);
  std::abort();
}

// What step `number` writes at `offset`. It is never zero, and content.py computes the same.
char content(int number, int64_t offset) {
  return static_cast<char>(1 + (number + (static_cast<uint32_t>(offset) * 2654435761U >> 16)) % 255);
}

Result mpi_result(int code, int64_t value = 0) {
  int error = 0;
  MPI_Error_class(code, &error);
  return {error, error == 0 ? value : 0};
}

Result posix_result(int64_t returned, int64_t value = 0) { return returned < 0 ? Result{errno} : Result{0, value}; }

// An NFS client trusts what it knows of names and sizes, and even skips a truncation to the size that it has cached.
// POSIX steps ask the server first, as a program must there.
std::string posix_name(const Step& step) {
  struct statx status{};
  for (const std::string& path : {std::string("."), step.text("name")})
    statx(AT_FDCWD, path.c_str(), AT_STATX_FORCE_SYNC, STATX_SIZE | STATX_MTIME, &status);
  return step.text("name");
}

// Makes one call of a read or write step.
Result mpi_call(MPI_File file, bool write, const std::string& how, MPI_Offset offset, char* buffer, int length) {
  MPI_Status status{};
  int code = 0;
  if (how == "all" || how == "view_all") {
    code = write ? MPI_File_write_at_all(file, offset, buffer, length, MPI_BYTE, &status)
                 : MPI_File_read_at_all(file, offset, buffer, length, MPI_BYTE, &status);
  } else if (how == "pointer") {
    MPI_File_seek(file, offset, MPI_SEEK_SET);
    code = write ? MPI_File_write(file, buffer, length, MPI_BYTE, &status)
                 : MPI_File_read(file, buffer, length, MPI_BYTE, &status);
  } else if (how == "nonblocking") {
    MPI_Request request = MPI_REQUEST_NULL;
    code = write ? MPI_File_iwrite_at(file, offset, buffer, length, MPI_BYTE, &request)
                 : MPI_File_iread_at(file, offset, buffer, length, MPI_BYTE, &request);
    if (code == MPI_SUCCESS) code = MPI_Wait(&request, &status);
  } else {
    code = write ? MPI_File_write_at(file, offset, buffer, length, MPI_BYTE, &status)
                 : MPI_File_read_at(file, offset, buffer, length, MPI_BYTE, &status);
  }
  int moved = 0;
  if (code == MPI_SUCCESS && length > 0) MPI_Get_count(&status, MPI_BYTE, &moved);
  return mpi_result(code, moved);
}

void set_strided_view(MPI_File file, int64_t offset, int length, int64_t stride) {
  MPI_Datatype piece = MPI_DATATYPE_NULL;
  MPI_Datatype spaced = MPI_DATATYPE_NULL;
  MPI_Type_contiguous(length, MPI_BYTE, &piece);
  MPI_Type_create_resized(piece, 0, stride, &spaced);
  MPI_Type_commit(&spaced);
  require(MPI_File_set_view(file, offset, MPI_BYTE, spaced, "native", MPI_INFO_NULL) == MPI_SUCCESS, "set_view");
  MPI_Type_free(&spaced);
  MPI_Type_free(&piece);
}

class Rank {
 public:
  explicit Rank(const std::string& notes) {
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks_);
    notes_ = open((notes + "/" + std::to_string(rank_)).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    stopped_ = open((notes + "/stopped").c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    require(notes_ >= 0 && stopped_ >= 0, notes.c_str());
  }

  void perform(const Step& step) {
    if (step.ranks.find(static_cast<char>('0' + rank_)) == std::string::npos) return;
    require(use_file(step) || communicate(step) || control(step), step.operation.c_str());
  }

 private:
  // Each of these three returns whether the step's operation is of its kind.
  bool use_file(const Step& step) {
    const std::string& operation = step.operation;
    Result result;
    if (operation == "open") {
      result = open_file(step);
    } else if (operation == "read" || operation == "write") {
      result = transfer(step);
    } else if (operation == "close") {
      result = mpi_result(MPI_File_close(&files_.at(step["handle"])));
    } else if (operation == "sync") {
      result = mpi_result(MPI_File_sync(files_.at(step["handle"])));
    } else if (operation == "resize") {
      result = mpi_result(MPI_File_set_size(files_.at(step["handle"]), step["size"]));
    } else if (operation == "size") {
      MPI_Offset size = 0;
      const int code = MPI_File_get_size(files_.at(step["handle"]), &size);
      result = mpi_result(code, size);
    } else if (operation == "delete") {
      result = mpi_result(MPI_File_delete(step.text("name").c_str(), MPI_INFO_NULL));
    } else if (operation == "stat") {
      struct stat status{};
      // On NFS, only opening a file makes a client ask for its size.
      const int file = open(posix_name(step).c_str(), O_RDONLY | O_CLOEXEC);
      const int returned = file < 0 || fstat(file, &status) != 0 ? -1 : close(file);
      result = posix_result(returned, status.st_size);
    } else if (operation == "truncate") {
      result = posix_result(truncate(posix_name(step).c_str(), step["size"]));
    } else if (operation == "rename") {
      result = posix_result(std::rename(posix_name(step).c_str(), step.text("to").c_str()));
    } else {
      return false;
    }
    note(step, result);
    return true;
  }

  bool communicate(const Step& step) {
    const std::string& operation = step.operation;
    int word = 0;
    int sum = 0;
    if (operation == "barrier") {
      MPI_Barrier(MPI_COMM_WORLD);
    } else if (operation == "allreduce") {
      MPI_Allreduce(&word, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    } else if (operation == "bcast") {
      MPI_Bcast(&word, 1, MPI_INT, step["from"], MPI_COMM_WORLD);
    } else if (operation == "reduce") {
      MPI_Reduce(&word, &sum, 1, MPI_INT, MPI_SUM, step["to"], MPI_COMM_WORLD);
    } else if (operation == "send" || operation == "isend" || operation == "ssend") {
      pass_message(step);
    } else if (operation == "window") {
      create_window();
    } else if (operation == "flag") {
      pass_flag(step);
    } else {
      return false;
    }
    return true;
  }

  bool control(const Step& step) {
    const std::string& operation = step.operation;
    if (operation == "sleep") {
      usleep(step["milliseconds"] * 1000);
    } else if (operation == "stop") {
      require(write(stopped_, "x", 1) == 1, "stop");
      while (true) idle();
    } else if (operation == "await_stops") {
      while (lseek(stopped_, 0, SEEK_END) < ranks_ - 1) idle();
    } else if (operation == "await_kill") {
      std::puts("kill me");
      std::fflush(stdout);
      while (true) pause();
    } else if (operation == "crash") {
      std::raise(SIGKILL);
    } else if (operation == "abort") {
      MPI_Abort(MPI_COMM_WORLD, 3);
    } else if (operation == "exit") {
      std::exit(3);
    } else if (operation == "finalize") {
      if (window_ != MPI_WIN_NULL) MPI_Win_free(&window_);
      MPI_Finalize();
    } else {
      return false;
    }
    return true;
  }

  Result open_file(const Step& step) {
    static const std::map<std::string, int> modes = {{"read", MPI_MODE_RDONLY},
                                                     {"write", MPI_MODE_WRONLY | MPI_MODE_CREATE},
                                                     {"update", MPI_MODE_RDWR},
                                                     {"create", MPI_MODE_RDWR | MPI_MODE_CREATE},
                                                     {"exclusive", MPI_MODE_RDWR | MPI_MODE_CREATE | MPI_MODE_EXCL}};
    return mpi_result(MPI_File_open(step.text("comm") == "world" ? MPI_COMM_WORLD : MPI_COMM_SELF,
                                    step.text("name").c_str(), modes.at(step.text("mode")), MPI_INFO_NULL,
                                    &files_[step["handle"]]));
  }

  // The buffer is filled beforehand, so that nothing slows the calls of a burst.
  Result transfer(const Step& step) {
    const bool write = step.operation == "write";
    const std::string& how = step.text("how");
    const int64_t offset = step["offset"], length = step["length"], stride = step["stride"], count = step["count"];
    std::vector<char> buffer(count * length);
    for (int64_t piece = 0; write && piece < count; ++piece) {
      for (int64_t i = 0; i < length; ++i)
        buffer[piece * length + i] = content(step.number, offset + piece * stride + i);
    }

    Result total;
    const auto make_calls = [&](int64_t calls, int64_t first, int64_t distance, int64_t size, const auto& call) {
      for (int64_t i = 0; i < calls && total.error == 0; ++i) {
        char* data = buffer.data() + i * size;
        const Result result = call(first + i * distance, data, size);
        total.error = result.error;
        total.value += result.value;
        if (!write) total.bytes.append(data, result.value);
      }
    };
    if (how == "posix") {
      const int file = open(posix_name(step).c_str(), (write ? O_WRONLY : O_RDONLY) | O_CLOEXEC);
      if (file < 0) return posix_result(file);
      make_calls(count, offset, stride, length, [&](int64_t at, char* data, int64_t size) {
        const ssize_t moved = write ? pwrite(file, data, size, at) : pread(file, data, size, at);
        return posix_result(moved, moved);
      });
      close(file);
      return total;
    }

    MPI_File file = files_.at(step["handle"]);
    const auto call = [&](int64_t at, char* data, int64_t size) { return mpi_call(file, write, how, at, data, size); };
    if (!how.starts_with("view")) {
      make_calls(count, offset, stride, length, call);
      return total;
    }
    set_strided_view(file, offset, length, stride);
    if (how == "view_pieces") {
      make_calls(count, 0, length, length, call);
    } else {
      make_calls(1, 0, 0, count * length, call);
    }
    require(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL) == MPI_SUCCESS, "set_view");
    return total;
  }

  void pass_message(const Step& step) const {
    int word = 0;
    if (rank_ == step["to"]) {
      MPI_Recv(&word, 1, MPI_INT, step["from"], step.number, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else if (step.operation == "send") {
      MPI_Send(&word, 1, MPI_INT, step["to"], step.number, MPI_COMM_WORLD);
    } else if (step.operation == "ssend") {
      MPI_Ssend(&word, 1, MPI_INT, step["to"], step.number, MPI_COMM_WORLD);
    } else {
      MPI_Request request = MPI_REQUEST_NULL;
      MPI_Isend(&word, 1, MPI_INT, step["to"], step.number, MPI_COMM_WORLD, &request);
      MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
  }

  // A rank's part of the window holds, for each other rank, the number of the last step in which that raised a flag.
  void create_window() {
    int* flags = nullptr;
    MPI_Win_allocate(ranks_ * sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, static_cast<void*>(&flags),
                     &window_);
    for (int rank = 0; rank < ranks_; ++rank) flags[rank] = 0;
    MPI_Barrier(MPI_COMM_WORLD);
  }

  void pass_flag(const Step& step) const {
    const int from = step["from"], to = step["to"];
    int seen = 0;
    do {
      MPI_Win_lock(MPI_LOCK_SHARED, to, 0, window_);
      MPI_Fetch_and_op(&step.number, &seen, MPI_INT, to, from, rank_ == from ? MPI_REPLACE : MPI_NO_OP, window_);
      MPI_Win_unlock(to, window_);
      if (rank_ == to && seen < step.number) idle();
    } while (rank_ == to && seen < step.number);
  }

  // Lets MPI finish what other ranks still need from this one, without ordering anything.
  static void idle() {
    int arrived = 0;
    MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &arrived, MPI_STATUS_IGNORE);
    usleep(200);
  }

  // Unbuffered, because the rank may be killed at any later step.
  void note(const Step& step, const Result& result) const {
    std::ostringstream stream;
    stream << step.number << ' ' << result.error << ' ' << result.value << ' ' << result.bytes.size() << '\n';
    const std::string entry = stream.str() + result.bytes;
    require(write(notes_, entry.data(), entry.size()) == static_cast<ssize_t>(entry.size()), "note");
  }

  int rank_ = 0;
  int ranks_ = 0;
  int notes_ = -1;
  int stopped_ = -1;  // A file that grows by a byte for each rank that has stopped.
  MPI_Win window_ = MPI_WIN_NULL;
  std::map<int64_t, MPI_File> files_;
};

}  // namespace

// Open MPI calls this while it waits. Sleeping instead leaves the cores to the jobs that run beside this one.
extern "C" [[gnu::visibility("default")]] int sched_yield() noexcept { return usleep(100); }

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  require(argc == 3, "usage: history-rank SCRIPT NOTES");
  std::ifstream script(argv[1]);
  require(script.is_open(), argv[1]);
  Rank rank(argv[2]);
  for (std::string line; std::getline(script, line);) rank.perform(parse(line));
}
