#pragma once

#include <cstdint>
#include <vector>

#include "bench/options.hpp"

namespace pmembb::bench {

// Each vector has one entry for each timed repetition, or none if the phase was left out.
struct CheckpointTimes {
  int64_t size;   // for each rank, after --fit
  int64_t bytes;  // in a phase, over all ranks and steps
  std::vector<double> write_seconds;
  std::vector<double> whole_seconds;  // from the open, with --await-whole
  std::vector<double> read_seconds;
  std::vector<double> loop_seconds;  // computing and writing
};

// Collective. Throws if a byte reads back wrong.
CheckpointTimes time_checkpoints(const Options& options, int rank);

}  // namespace pmembb::bench
