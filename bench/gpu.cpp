// Times MPI-IO on buffers in a GPU's memory, beside plain copies and host buffers. All ranks share the first GPU, and
// mpiexec's options choose the component. It prints a table, of the cases whose names contain WORD.
//   pmembb-gpu-bench FILE [WORD]

#include <sys/mman.h>

#include <functional>
#include <memory>
#include <random>
#include <string>

#include "bench/cuda.hpp"
#include "bench/timing.hpp"

namespace pmembb::bench {
namespace {

constexpr size_t kKiB = 1024;
constexpr size_t kMiB = 1024 * kKiB;
constexpr size_t kLargest = 256 * kMiB;
constexpr int kRepeats = 7;  // After one that warms up and is checked.

enum class Memory { kDevice, kManagedOnDevice, kManagedOnHost, kPinned, kMapped, kHeap };
using enum Memory;

// Each rank makes `calls` calls, which go round a buffer of `buffer_size` bytes. With a `piece`, the datatype takes so
// many bytes and skips as many.
struct Case {
  const char* name;
  Memory memory;
  size_t call_size;
  size_t calls;
  size_t buffer_size = kLargest;
  size_t piece = 0;
};

constexpr Case kCases[] = {
    {"device, 256 MiB", kDevice, kLargest, 1},
    {"device, 4 MiB", kDevice, 4 * kMiB, 64},
    {"device, 64 KiB", kDevice, 64 * kKiB, 1024},
    {"device, 256 B", kDevice, 256, 2048},
    {"device, rows of 4 KiB", kDevice, 16 * kMiB, 1, 32 * kMiB, 4 * kKiB},
    {"device, every other double", kDevice, 64 * kKiB, 1, 128 * kKiB, 8},
    {"managed on the device, 256 MiB", kManagedOnDevice, kLargest, 1},
    {"managed on the host, 256 MiB", kManagedOnHost, kLargest, 1},
    {"managed on the device, 64 KiB", kManagedOnDevice, 64 * kKiB, 1024},
    {"managed on the host, 64 KiB", kManagedOnHost, 64 * kKiB, 1024},
    {"host, 256 MiB", kMapped, kLargest, 1},
    {"host heap, 256 B", kHeap, 256, 262'144, 64 * kKiB},
    {"host mapping, 256 B", kMapped, 256, 262'144, 64 * kKiB},
};

class Buffer {
 public:
  Buffer(const Cuda& cuda, Memory memory, size_t size) : cuda_(cuda), memory_(memory), size_(size) {
    if (memory == kHeap) {
      bytes_ = {new char[size], [](const char* bytes) { delete[] bytes; }};
    } else if (memory == kMapped) {
      void* mapping = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      if (mapping == MAP_FAILED) throw std::bad_alloc();
      bytes_ = {static_cast<char*>(mapping), [size](char* bytes) { munmap(bytes, size); }};
    } else if (memory == kPinned) {
      bytes_ = {cuda.allocate_pinned(size), [&](char* bytes) { cuda.release_pinned(bytes); }};
    } else {
      bytes_ = {memory == kDevice ? cuda.allocate(size) : cuda.allocate_managed(size),
                [&](char* bytes) { cuda.release(bytes); }};
    }
  }

  char* data() const { return bytes_.get(); }

  void set(const std::string& content) const {
    cuda_.copy(data(), content.data(), size_);
    if (memory_ == kManagedOnDevice || memory_ == kManagedOnHost)
      cuda_.migrate(data(), size_, memory_ == kManagedOnDevice);
  }

  std::string get() const {
    std::string content(size_, '\0');
    cuda_.copy(content.data(), data(), size_);
    return content;
  }

 private:
  const Cuda& cuda_;
  const Memory memory_;
  const size_t size_;
  std::unique_ptr<char, std::function<void(char*)>> bytes_;
};

class Benchmark {
 public:
  explicit Benchmark(std::string path) : path_(std::move(path)) {
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks_);
    std::mt19937 random(rank_);
    std::ranges::generate(content_, [&] { return static_cast<char>(random()); });
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    if (rank_ != 0) return;
    fmt::print("| case | write, GiB/s | read, GiB/s | write, ns a call | read, ns a call |\n");
    fmt::print("| --- | --- | --- | --- | --- |\n");
  }

  void time_copies(const Case& plain) const {
    const Buffer device(cuda_, kDevice, plain.call_size);
    const Buffer host(cuda_, plain.memory, plain.call_size);
    device.set(content_);
    report(plain, [&](bool /*checked*/) {
      const double down = time_together([&] { cuda_.copy(host.data(), device.data(), plain.call_size); });
      return Times{down, time_together([&] { cuda_.copy(device.data(), host.data(), plain.call_size); })};
    });
  }

  void time_file(const Case& test) const {
    const Buffer buffer(cuda_, test.memory, test.buffer_size);
    MPI_Datatype type = MPI_BYTE;
    if (test.piece != 0) {
      MPI_Type_vector(test.call_size / test.piece, test.piece, 2 * test.piece, MPI_BYTE, &type);
      MPI_Type_commit(&type);
    }
    const int count = test.piece != 0 ? 1 : test.call_size;
    const auto time_calls = [&](auto call, MPI_File file) {
      return time_together([&] {
        for (size_t index = 0, place = 0; index < test.calls; ++index) {
          call(file, (rank_ * test.calls + index) * test.call_size, buffer.data() + place, count, type,
               MPI_STATUS_IGNORE);
          place = place + test.call_size < test.buffer_size ? place + test.call_size : 0;
        }
      });
    };
    report(test, [&](bool checked) {
      MPI_File file = MPI_FILE_NULL;
      MPI_File_open(MPI_COMM_WORLD, path_.c_str(), kNewFile, MPI_INFO_NULL, &file);
      buffer.set(content_);
      const double write = time_calls(MPI_File_write_at, file);
      buffer.set(checked ? spoilt(test) : content_);
      const double read = time_calls(MPI_File_read_at, file);
      if (checked && content_.compare(0, test.buffer_size, buffer.get()) != 0)
        throw std::runtime_error(fmt::format("{}: the bytes read are not those written", test.name));
      MPI_File_close(&file);
      return Times{write, read};
    });
    if (test.piece != 0) MPI_Type_free(&type);
  }

 private:
  using Times = std::pair<double, double>;

  static constexpr int kNewFile = MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;

  // The content, with every byte changed that the case reads.
  std::string spoilt(const Case& test) const {
    std::string bytes = content_.substr(0, test.buffer_size);
    for (size_t index = 0; index < bytes.size(); ++index) {
      if (test.piece != 0 ? index / test.piece % 2 == 0 : index < test.calls * test.call_size) ++bytes[index];
    }
    return bytes;
  }

  void report(const Case& test, const std::function<Times(bool checked)>& run) const {
    run(true);
    std::vector<double> writes(kRepeats);
    std::vector<double> reads(kRepeats);
    for (int repeat = 0; repeat < kRepeats; ++repeat) std::tie(writes[repeat], reads[repeat]) = run(false);
    if (rank_ != 0) return;
    const double gibibytes = static_cast<double>(ranks_ * test.calls * test.call_size) / (1024 * kMiB);
    const double scale = 1e9 / static_cast<double>(test.calls);
    fmt::print("| {} | {:.3g} | {:.3g} | {:.0f} | {:.0f} |\n", test.name, gibibytes / median(writes),
               gibibytes / median(reads), median(writes) * scale, median(reads) * scale);
    std::fflush(stdout);
  }

  const Cuda cuda_;
  const std::string path_;
  std::string content_ = std::string(kLargest, '\0');
  int rank_ = 0;
  int ranks_ = 0;
};

void run(const char* path, std::string_view word) {
  const Benchmark benchmark(path);
  benchmark.time_copies({"plain copy, pinned", kPinned, kLargest, 1});
  benchmark.time_copies({"plain copy, pageable", kMapped, kLargest, 1});
  for (const Case& test : kCases) {
    if (std::string_view(test.name).find(word) != std::string_view::npos) benchmark.time_file(test);
  }
}

}  // namespace
}  // namespace pmembb::bench

int main(int argc, char** argv) {
  if (argc != 2 && argc != 3) {
    std::fputs("usage: pmembb-gpu-bench FILE [WORD]\n", stderr);
    return 2;
  }
  MPI_Init(&argc, &argv);
  try {
    pmembb::bench::run(argv[1], argc == 3 ? argv[2] : "");
  } catch (const std::exception& error) {
    std::fprintf(stderr, "pmembb-gpu-bench: %s\n", error.what());
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  return MPI_Finalize();
}
