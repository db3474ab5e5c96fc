#pragma once

#include <functional>

#include "fcoll/drain_plan.hpp"
#include "fcoll/job.hpp"

namespace pmembb {

struct JointDrain {
  // Only bytes below this offset are written.
  FileOffset end = kEndOfLog;
  // Whether all records go afterwards, also those past `end`.
  bool free_records = true;
  // Stops once it has decided on the logs that an earlier drain has left undecided.
  bool only_decides = false;
  // Writes what is sound of a damaged log, keeps the log, and then throws. Otherwise damage stops the drain at once.
  bool salvage = false;
  // The records go only after an fsync, whatever the medium.
  bool synced = false;
  DrainHints hints;
  // Told, from 0 to 1, how far this rank has got.
  std::function<void(double)> progress;
  // Run by the root once the bytes are written, and before their records go.
  std::function<void()> then;
};

// Drains all of a file's logs, on whichever nodes, ordering their overlaps. The logs take no writes meanwhile.
// Collective. After a failure, which every rank throws, no record has been lost.
void drain_jointly(Job& job, const Group& group, BufferedFile& file, const JointDrain& drain);

// Puts the file's logs right after a process has failed or died in the middle of a step. The caller holds no drain
// lock.
void finish_interrupted_drain(Job& job, BufferedFile& file);

// Runs `work` on the logs of `holders`. Whenever it meets one in the middle of a step, that is finished, and `work`
// runs again. With `decides`, the step may be a joint drain's, and the caller holds no drain lock.
template <typename Work>
auto despite_interruptions(Job& job, BufferedFile& file, std::span<const HolderId> holders, Work&& work,
                           bool decides = true) {
  while (true) {
    try {
      return work();
    } catch (const InterruptedLog&) {
      job.service().call(job.self(), file, holders, HolderService::Step::kFinishChange);
      if (decides) finish_interrupted_drain(job, file);
    }
  }
}

}  // namespace pmembb
