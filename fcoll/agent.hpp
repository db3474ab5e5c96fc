#pragma once

#include <cstdint>
#include <string>

namespace pmembb {

// The work of a job's agent on one node: it finishes the bursts that the ranks cannot, and returns once the job has
// ended. `pool_path` is the setting that led the ranks to their pool.
void run_agent(uint64_t job, const std::string& pool_path);

}  // namespace pmembb
