#include "bench/checkpoints.hpp"

#include <fcntl.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <ctime>
#include <stdexcept>

#include "bench/content.hpp"
#include "bench/interface.hpp"
#include "bench/timing.hpp"
#include "bench/whole.hpp"

namespace pmembb::bench {
namespace {

std::unique_ptr<Interface> make_interface(const Options& options, int rank, MPI_Info hints) {
  switch (options.api) {
    case Api::kCopy:
      return make_copy_limit(make_layout(options, rank, 0));
    case Api::kGet:
      return make_get_baseline(make_layout(options, rank, 0));
    case Api::kDirect:
      return make_disk_limit(make_layout(options, rank, 0));
    case Api::kHdf5:
#ifdef PMEMBB_BENCH_HDF5
      return make_hdf5(options, hints);
#else
      throw std::runtime_error("built without parallel HDF5");
#endif
    case Api::kPnetcdf:
#ifdef PMEMBB_BENCH_PNETCDF
      return make_pnetcdf(options, hints);
#else
      throw std::runtime_error("built without PnetCDF");
#endif
    default:
      return make_mpi_io(options, hints);
  }
}

// Counts this thread's CPU time, so that whatever takes the core away from the program makes the loop longer.
void compute(double seconds) {
  const auto used = [] {
    timespec now{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) / 1e9;
  };
  for (const double end = used() + seconds; used() < end;) {
  }
}

// Pushes the data out of the caches, as a program's own work would.
void evict_caches() {
  constexpr long kMiB = 1 << 20;
  static std::vector<char> ballast(std::clamp(2 * sysconf(_SC_LEVEL3_CACHE_SIZE), 32 * kMiB, 256 * kMiB), 1);
  const volatile char* bytes = ballast.data();
  for (size_t at = 0; at < ballast.size(); at += 64) static_cast<void>(bytes[at]);
}

void drop_cached_pages(const Layout& layout) {
  for (const Share& share : layout.shares) {
    const int file = open(share.path.c_str(), O_RDONLY);
    if (file < 0 || fdatasync(file) != 0 || posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED) != 0)
      throw std::runtime_error(share.path + ": cannot drop its cached pages");
    close(file);
  }
}

struct Repetition {
  double write_seconds = 0;
  double whole_seconds = 0;
  double read_seconds = 0;
  double loop_seconds = 0;
};

// One rank's checkpoints, at one size.
class Series {
 public:
  Series(const Options& options, int rank, Interface& interface) : options_(options), interface_(interface) {
    for (int step = 0; step < options.steps; ++step) {
      written_.push_back(make_layout(options, rank, step));
      read_.push_back(make_layout(options, (rank + options.neighbour) % options.ranks, step));
    }
    buffer_.resize(std::max(written_[0].bytes, read_[0].bytes) + kPage);
    data_ = buffer_.data() + (kPage - reinterpret_cast<uintptr_t>(buffer_.data()) % kPage);
  }

  Repetition run(uint64_t seed) {
    Repetition times;
    if (options_.write) {
      remove();
      times.loop_seconds = time_together([&] {
        for (const Layout& layout : written_) write(layout, seed, times);
      });
    }
    if (options_.read) {
      for (const Layout& layout : read_) times.read_seconds += read(layout, seed);
    }
    return times;
  }

  void remove() {
    MPI_Barrier(MPI_COMM_WORLD);
    for (const Layout& layout : written_) interface_.remove(layout);
    MPI_Barrier(MPI_COMM_WORLD);
    // Another node's client may still know the deleted file by its name, until a call that it cannot answer fails.
    for (const Layout& layout : written_) listxattr(layout.shares.front().path.c_str(), nullptr, 0);
    interface_.finish_removing(written_.front());
  }

  int64_t total_bytes() const {
    int64_t bytes = written_[0].bytes * options_.steps;
    MPI_Allreduce(MPI_IN_PLACE, &bytes, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
    return bytes;
  }

 private:
  static constexpr int64_t kPage = 4096;

  void write(const Layout& layout, uint64_t seed, Repetition& times) {
    compute(options_.compute_seconds);
    fill(layout, seed, data_);
    warm_free_memory(layout.bytes);
    evict_caches();
    double closed_after = 0;
    times.whole_seconds += time_together([&] {
      const double start = MPI_Wtime();
      interface_.write(layout, data_);
      closed_after = MPI_Wtime() - start;
      if (options_.await_whole) await_whole(layout, options_.ranks);
    });
    MPI_Allreduce(MPI_IN_PLACE, &closed_after, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    times.write_seconds += closed_after;
  }

  double read(const Layout& layout, uint64_t seed) {
    std::fill_n(data_, layout.bytes, std::byte{0});
    if (options_.cold) drop_cached_pages(layout);
    evict_caches();
    const double seconds = time_together([&] { interface_.read(layout, data_); });
    if (options_.api == Api::kShared) {
      uint64_t imbalance = imbalance_of(layout, seed, data_);
      MPI_Allreduce(MPI_IN_PLACE, &imbalance, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
      if (imbalance != 0) throw std::runtime_error(options_.path + ": wrong, lost or repeated records");
    } else {
      verify(layout, seed, data_);
    }
    return seconds;
  }

  Options options_;
  Interface& interface_;
  std::vector<Layout> written_;
  std::vector<Layout> read_;
  std::vector<std::byte> buffer_;
  std::byte* data_;  // the first page boundary in buffer_
};

// Grows the size until it reaches --size or the slower phase takes about --fit seconds.
int64_t fit_size(Options options, int rank, Interface& interface) {
  constexpr double kLargestGrowth = 16;
  const int64_t limit = options.size;
  options.size = std::max<int64_t>(options.transfer, 64 << 10);
  for (bool first = true; options.size < limit; first = false) {
    Series series(options, rank, interface);
    if (first) series.run(~options.seed);  // the first open loads components
    const Repetition times = series.run(~options.seed);
    series.remove();
    const double growth = options.fit_seconds / std::max(times.write_seconds, times.read_seconds);
    options.size = static_cast<int64_t>(static_cast<double>(options.size) * std::clamp(growth, 1.0, kLargestGrowth));
    if (growth < 2) break;
  }
  return std::min(options.size, limit);
}

CheckpointTimes repeat(Options options, int rank, Interface& interface) {
  if (options.fit_seconds > 0) options.size = fit_size(options, rank, interface);
  Series series(options, rank, interface);
  CheckpointTimes all{options.size, series.total_bytes()};
  // Each repetition writes other data, so that a stale byte shows. The last one's is what later launches expect.
  for (int left = options.warm_ups + options.repetitions - 1; left >= 0; --left) {
    const Repetition times = series.run(options.seed + (options.write ? left : 0));
    if (left >= options.repetitions) continue;
    if (options.write) all.write_seconds.push_back(times.write_seconds);
    if (options.await_whole) all.whole_seconds.push_back(times.whole_seconds);
    if (options.read) all.read_seconds.push_back(times.read_seconds);
    if (options.write && options.compute_seconds > 0) all.loop_seconds.push_back(times.loop_seconds);
  }
  if (options.remove) series.remove();
  return all;
}

}  // namespace

CheckpointTimes time_checkpoints(const Options& options, int rank) {
  MPI_Info hints = MPI_INFO_NULL;
  MPI_Info_create(&hints);
  for (const auto& [key, value] : options.hints) MPI_Info_set(hints, key.c_str(), value.c_str());
  CheckpointTimes times = repeat(options, rank, *make_interface(options, rank, hints));
  MPI_Info_free(&hints);
  return times;
}

}  // namespace pmembb::bench
