#pragma once

#include <functional>

#include "rma/communicator.hpp"

namespace pmembb {

// For the commands that several nodes can run together.

bool is_under_mpiexec();
// Known before MPI has started.
bool is_first_on_node();
// Starts MPI, runs `work` on all ranks, and ends MPI. `work` throws on all of them or on none. Returns its result, or
// false after rank 0 has printed its failure.
bool run_under_mpiexec(const std::function<bool(Communicator world)>& work);

}  // namespace pmembb
