#pragma once

#include "fcoll/aggregator.hpp"
#include "fcoll/held_logs.hpp"

// What the root of a joint drain does, be it a rank or an agent. Nothing here calls MPI unless the route does.
namespace pmembb {

struct JointDrain {
  // Only bytes below this offset are written.
  FileOffset end = kEndOfLog;
  // The records' bytes below this offset go afterwards, even if they are past `end`.
  FileOffset free_below = kEndOfLog;
  // Stops once it has decided on the logs that an earlier drain has left undecided or exposed.
  bool only_decides = false;
  // Writes nothing, and frees only what a close has written already.
  bool only_frees = false;
  // It runs behind the program: it gives way to whoever needs a log, and the logs take writes meanwhile.
  bool behind = false;
  // Writes what is sound of a damaged log, keeps the log, and then throws. Otherwise damage stops the drain at once.
  bool salvage = false;
  // The records go only after an fsync, whatever the medium.
  bool synced = false;
  // It is there to rebuild what the logs lack. Any other refuses them until that has been done.
  bool mends = false;
  // It disbands charters whose members are empty, even if the file is open.
  bool disbands = false;
  DrainHints hints;
  // Told, from 0 to 1, how far this rank has got.
  std::function<void(double)> progress;
  // Run by the root once the bytes are written, and before their records go.
  std::function<void()> then;
};

class DrainRoot {
 public:
  DrainRoot(Holders& holders, const Route& route, BufferedFile& file, const JointDrain& order)
      : holders_(holders), route_(route), file_(file), order_(order), held_(holders, route, file, order.behind) {}

  // Takes any stage, but writes nothing.
  StageOutcome lead(DrainStage stage);

  // The rest is for the writing stage. Before anything is written, the holders must have taken the step kVerify.
  const Aggregation& aggregation() const { return aggregation_; }
  std::vector<HolderAnswer> call(HolderStep step, uint64_t argument = 0, const std::string& payload = {});
  void verify();
  // Says whether an aggregator might be writing, so that thawing must leave the logs exposed.
  void set_writing(bool writing) { writing_ = writing; }
  HeldLogs& held() { return held_; }
  const std::vector<LogReport>& reports() const { return reports_; }
  Census& census() { return asked_; }
  // Whether the logs that it holds are still those that the file's charters list.
  bool has_current_charters() const;

 private:
  bool has_new_log() const { return !std::ranges::includes(asked_.all, holders_.of(route_, file_)); }
  StageOutcome freeze();
  StageOutcome decide();
  void require_every_log();
  StageOutcome check();
  bool is_abandoned() const;
  void thaw();

  Holders& holders_;
  const Route& route_;
  BufferedFile& file_;
  const JointDrain& order_;

  Census asked_;
  HeldLogs held_;
  Aggregation aggregation_;         // Of those that are frozen.
  std::vector<LogReport> reports_;  // Of the same.
  bool decided_ = false;
  bool writing_ = false;
  std::optional<Error> damage_;
};

// Puts the file's logs right after a process has failed or died in the middle of a step. The caller holds no drain
// lock. Like any drain, it also disbands the charters that are of no further use.
void finish_interrupted_drain(Holders& holders, const Route& route, BufferedFile& file,
                              const JointDrain& order = {.only_decides = true});

// Runs `work` on the logs at `ids`. Whenever it meets one in the middle of a step, that is finished, and `work` runs
// again. With `decides`, the step may be a joint drain's, and the caller holds no drain lock.
template <typename Work>
auto despite_interruptions(Holders& holders, const Route& route, BufferedFile& file, std::span<const HolderId> ids,
                           Work&& work, bool decides = true) {
  while (true) {
    try {
      return work();
    } catch (const InterruptedLog&) {
      holders.call(route, file, ids, {HolderStep::kFinishChange});
      if (decides) finish_interrupted_drain(holders, route, file);
    }
  }
}

}  // namespace pmembb
