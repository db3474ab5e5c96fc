#pragma once

#include <span>

#include "logstore/log/file_log.hpp"

// The stages of a joint drain, the moves between them, and what becomes of one that was interrupted.
// docs/protocol.md explains them.
namespace pmembb {

enum class DrainStage {
  kFreezing,
  kDeciding,  // On the logs that an earlier drain has left undecided.
  kWriting,
  kChecking,  // That no node has begun a log meanwhile.
  kPreparing,
  kCommitting,
  kConcluding,
  kThawing,
  kThawingToRetry,
  kDone,
};

enum class StageOutcome { kGoOn, kNothingToFree, kNewLog, kGaveWay, kFailed };

// The one transition function.
DrainStage next_stage(DrainStage stage, StageOutcome outcome);

// Takes a drain through its stages. `run` takes one, and throws if that fails. So does this, after thawing.
void run_stages(const std::function<StageOutcome(DrainStage)>& run);

// What a node says of its log.
struct LogReport {
  LogState state = LogState::kGone;
  uint64_t joint_drain = 0;
  bool has_segments = false;
  bool has_later_segments = false;  // Than its joint drain takes, if it is undecided.
  bool exposed = false;
  bool in_use = false;
  bool independent = false;
  bool of_another_job = false;    // Some of its records are not those of the job that asks.
  bool in_use_elsewhere = false;  // Another job than the one that asks answers for it.
  bool member = false;
  bool file_open = false;  // On a member's node.

  static LogReport of(const FileLog& log);
};

// Whether the records that an undecided log's drain has taken are void, given all the logs of its file.
bool commits(const LogReport& log, std::span<const LogReport> all);

}  // namespace pmembb
