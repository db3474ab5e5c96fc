#pragma once

#include <vector>

#include "fcoll/job.hpp"

namespace pmembb {

struct FailedDrain {
  FileId file;
  Error error;
  bool program_told = false;  // An earlier call has returned an error for the file.
};

// Finishes what dead jobs have left on the job's nodes, before the program can look at it. Collective over the job.
void finish_for_dead_jobs(Job& job);

// Ends the job: drains every file but those to keep, and leaves those fit for a later job. Collective over the job,
// once all handles have stopped writing. A file that fails stays in the log, and does not stop the others.
std::vector<FailedDrain> finish(Job& job);

}  // namespace pmembb
