// Runs the product's protocol for a whole cluster in one process, from seeds. docs/protocol.md says how to use it.

#include <absl/flags/flag.h>
#include <absl/flags/parse.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/simulation/history.hpp"
#include "tests/simulation/shrink.hpp"

ABSL_FLAG(uint64_t, seed, 1, "The first seed");
ABSL_FLAG(uint64_t, seeds, 1, "How many seeds to run");
ABSL_FLAG(uint64_t, workers, 1, "How many processes share them");
ABSL_FLAG(uint64_t, failures, 1, "A worker stops after so many violations");
ABSL_FLAG(bool, redundancy, false, "Have jobs ask for redundancy, and lose nodes");
ABSL_FLAG(bool, shrink, false, "Shrink each failing scenario");
ABSL_FLAG(bool, trace, false, "Print the scenario, and all that happens in it");
ABSL_FLAG(bool, twice, false, "Run each seed twice, and fail if the runs differ");

namespace pmembb::simulation {
namespace {

bool passes(uint64_t seed) {
  Scenario scenario = generate(seed, absl::GetFlag(FLAGS_redundancy));
  std::string result = run(scenario);
  if (absl::GetFlag(FLAGS_twice) && run(scenario) != result) result = "no replay: a second run differs";
  const bool passed = result.starts_with("passed");
  if (!passed && absl::GetFlag(FLAGS_shrink)) result = run(scenario = shrink(scenario));
  if (absl::GetFlag(FLAGS_trace)) run(scenario, true);
  if (absl::GetFlag(FLAGS_trace) || (!passed && absl::GetFlag(FLAGS_shrink))) fmt::print("{}", describe(scenario));
  if (!passed) fmt::print("seed {} fails: {}\n", seed, result);
  std::fflush(stdout);
  return passed;
}

bool share_passes(uint64_t worker, uint64_t workers) {
  uint64_t failures = 0;
  const uint64_t end = absl::GetFlag(FLAGS_seed) + absl::GetFlag(FLAGS_seeds);
  for (uint64_t seed = absl::GetFlag(FLAGS_seed) + worker; seed < end; seed += workers) {
    if (!passes(seed) && ++failures == absl::GetFlag(FLAGS_failures)) break;
  }
  return failures == 0;
}

}  // namespace
}  // namespace pmembb::simulation

int main(int argc, char** argv) {
  absl::ParseCommandLine(argc, argv);
  const uint64_t workers = absl::GetFlag(FLAGS_workers);
  for (uint64_t worker = 1; worker < workers; ++worker) {
    const pid_t child = fork();
    if (child < 0) return EXIT_FAILURE;
    if (child == 0) return pmembb::simulation::share_passes(worker, workers) ? EXIT_SUCCESS : EXIT_FAILURE;
  }
  bool passed = pmembb::simulation::share_passes(0, workers);
  for (int status = 0; wait(&status) > 0;) passed = passed && status == 0;
  if (passed) fmt::print("{} seeds pass\n", absl::GetFlag(FLAGS_seeds));
  return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
