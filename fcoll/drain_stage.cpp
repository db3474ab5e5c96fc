#include "fcoll/drain_stage.hpp"

namespace pmembb {

DrainStage next_stage(DrainStage stage, StageOutcome outcome) {
  using enum DrainStage;
  if (stage == kThawing) return kDone;
  if (stage == kThawingToRetry) return outcome == StageOutcome::kFailed ? kDone : kFreezing;
  if (outcome == StageOutcome::kNewLog) return kThawingToRetry;
  if (outcome != StageOutcome::kGoOn) return kThawing;
  constexpr std::array kOrder{kFreezing,  kDeciding,   kWriting,    kChecking,
                              kPreparing, kCommitting, kConcluding, kThawing};
  return *(std::ranges::find(kOrder, stage) + 1);
}

bool commits(const LogReport& log, std::span<const LogReport> all) {
  if (log.state == LogState::kCommitted) return true;
  // Format 1 names no drain and keeps no evidence. There, a drain is complete if no log with records has missed it.
  if (log.joint_drain == 0) {
    return std::ranges::all_of(all, [](const LogReport& other) {
      return !other.has_segments || is_undecided(other.state) || other.state == LogState::kFreeing;
    });
  }
  return std::ranges::any_of(all, [&](const LogReport& other) {
    return other.state == LogState::kCommitted && other.joint_drain == log.joint_drain;
  });
}

}  // namespace pmembb
