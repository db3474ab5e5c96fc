#pragma once

#include <mpi.h>

#include <algorithm>
#include <vector>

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

inline double median(std::vector<double> samples) {
  std::ranges::sort(samples);
  return (samples[samples.size() / 2] + samples[(samples.size() - 1) / 2]) / 2;
}

}  // namespace pmembb::bench
