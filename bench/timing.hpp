#pragma once

#include <mpi.h>
#include <sys/mman.h>

#include <algorithm>
#include <vector>

#include "base/newer_linux.hpp"

namespace pmembb::bench {

// Starts `work` on all ranks together, and returns the seconds that the slowest took. No two ranks' clocks are
// compared.
template <typename Work>
double time_together(Work work) {
  MPI_Barrier(MPI_COMM_WORLD);
  const double start = MPI_Wtime();
  work();
  double seconds = MPI_Wtime() - start;
  MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return seconds;
}

// A virtual machine hands free memory back to its host, and the next use of such a page costs ten times the usual. This
// uses and frees the pages that the page cache will get next.
inline void warm_free_memory(int64_t data_bytes) {
  const int64_t bytes = std::min(3 * data_bytes, data_bytes + (int64_t{1} << 30));
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  madvise(memory, bytes, MADV_HUGEPAGE);
  madvise(memory, bytes, MADV_POPULATE_WRITE);
  MPI_Barrier(MPI_COMM_WORLD);  // so that no two ranks warm the same pages
  munmap(memory, bytes);
}

inline double median(std::vector<double> samples) {
  std::ranges::sort(samples);
  return (samples[samples.size() / 2] + samples[(samples.size() - 1) / 2]) / 2;
}

}  // namespace pmembb::bench
