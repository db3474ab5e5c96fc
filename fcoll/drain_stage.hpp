#pragma once

#include <span>

#include "logstore/log/log_state.hpp"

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

enum class StageOutcome { kGoOn, kNothingToFree, kNewLog, kFailed };

// The one transition function.
DrainStage next_stage(DrainStage stage, StageOutcome outcome);

// What a node says of its log.
struct LogReport {
  LogState state = LogState::kGone;
  uint64_t joint_drain = 0;
  bool has_segments = false;
  bool in_use = false;
  bool independent = false;
  bool of_another_job = false;  // Some of its records are not those of the job that asks.
};

// Whether an undecided log's records are void, given all the logs of its file.
bool commits(const LogReport& log, std::span<const LogReport> all);

}  // namespace pmembb
