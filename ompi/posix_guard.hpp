#pragma once

#include "fcoll/job.hpp"

// A rank's part in the POSIX guard. The guard finds deferred data by the marks, and leaves to the rank what only that
// can know. Nothing here calls MPI, since the guard calls it on any of the program's threads.
namespace pmembb::posix_guard {

// Exempts pmembb's own calls from the guard, and returns whether this process is under it.
bool attach();

// From now on, the program's opens and its new processes find the bursts of `job` drained.
void serve(Job& job);
// Returns once no thread uses the job any more.
void stop_serving();

// Whether the program may have a descriptor of its own on a file. False outside the guard.
bool program_has_open(const FileId& id);

}  // namespace pmembb::posix_guard
