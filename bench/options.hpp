#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace pmembb::bench {

enum class Pattern { kSegmented, kStrided, kRandom, kFilePerProcess, kSmallFiles, kHacc, kSubarray };

enum class Api { kIndependent, kCollective, kNonblocking, kShared, kOrdered, kHdf5, kPnetcdf, kCopy, kGet, kDirect };

// The command line. Launches that share a file must agree on everything down to `seed`.
struct Options {
  std::string path;
  Pattern pattern = Pattern::kSegmented;
  Api api = Api::kIndependent;
  int ranks = 1;
  int64_t transfer = 1 << 20;
  int64_t size = 64 << 20;  // of one rank's data
  int steps = 1;
  uint64_t seed = 0;

  std::map<std::string, std::string> hints;
  bool write = true;
  bool read = true;
  bool sync = false;
  bool await_whole = false;
  bool cold = false;
  bool remove = false;
  int neighbour = 0;
  int64_t barrier_every = 0;  // writes; 0 for no barriers
  double compute_seconds = 0;
  double fit_seconds = 0;
  int warm_ups = 0;
  int repetitions = 1;
  bool check = false;
  bool idle = false;
  bool json = false;
};

// Exits after printing help or a usage error.
Options parse_options(int argc, char** argv);

}  // namespace pmembb::bench
