#pragma once

#include "fcoll/aggregator.hpp"

// What the root of a joint drain does, be it a rank or an agent. Nothing here calls MPI unless the route does.
namespace pmembb {

struct JointDrain {
  // Only bytes below this offset are written.
  FileOffset end = kEndOfLog;
  // The records' bytes below this offset go afterwards, even if they are past `end`.
  FileOffset free_below = kEndOfLog;
  // Stops once it has decided on the logs that an earlier drain has left undecided or exposed.
  bool only_decides = false;
  // It runs behind the program: it gives way to whoever needs a log, and the logs take writes meanwhile.
  bool behind = false;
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

class DrainRoot {
 public:
  DrainRoot(Holders& holders, const Route& route, BufferedFile& file, const JointDrain& order)
      : holders_(holders), route_(route), file_(file), order_(order) {}

  // Takes any stage but writing.
  StageOutcome lead(DrainStage stage);

  // The rest is for that one. Before anything is written, the holders must have taken the step kVerify.
  const Aggregation& aggregation() const { return aggregation_; }
  std::vector<HolderAnswer> call(HolderStep step, uint64_t argument = 0, const std::string& payload = {});
  void verify();
  // Says whether an aggregator might be writing, so that thawing must leave the logs exposed.
  void set_writing(bool writing) { writing_ = writing; }

 private:
  std::vector<HolderAnswer> call(std::span<const HolderId> ids, HolderStep step, uint64_t argument = 0);
  size_t hold(std::span<const HolderId> ids, uint64_t patience);
  bool hold_all();
  void thaw(std::span<const HolderId> ids, uint64_t bits);
  bool has_new_log() const { return !std::ranges::includes(asked_.all, holders_.of(route_, file_)); }
  StageOutcome freeze();
  StageOutcome decide();
  void require_every_log();
  StageOutcome check();

  Holders& holders_;
  const Route& route_;
  BufferedFile& file_;
  const JointDrain& order_;

  uint64_t id_ = 0;
  Census asked_;
  std::vector<HolderId> held_;
  Aggregation aggregation_;         // Of those that are frozen.
  std::vector<LogReport> reports_;  // Of the same.
  bool decided_ = false;
  bool writing_ = false;
  std::optional<Error> damage_;
};

// Puts the file's logs right after a process has failed or died in the middle of a step. The caller holds no drain
// lock.
void finish_interrupted_drain(Holders& holders, const Route& route, BufferedFile& file);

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
