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

void run_stages(const std::function<StageOutcome(DrainStage)>& run) {
  std::optional<Error> first_failure;
  for (DrainStage stage = DrainStage::kFreezing; stage != DrainStage::kDone;) {
    StageOutcome outcome = StageOutcome::kFailed;
    const auto failure = failure_of([&] { outcome = run(stage); });
    if (!first_failure) first_failure = failure;
    stage = next_stage(stage, outcome);
  }
  if (first_failure) throw Error(*first_failure);
}

LogReport LogReport::of(const FileLog& log) {
  if (!log.exists()) return {};
  const std::vector<Segment> segments = log.segments();
  const auto stays = [&](const Segment& segment) { return planned_limit(log.entry(), segment.entry()) != kEndOfLog; };
  const bool in_use = log.in_use_by_running_job();
  return {.state = log.state(),
          .joint_drain = joint_drain_of(log.entry()),
          .has_segments = !segments.empty(),
          .has_later_segments = std::ranges::any_of(segments, stays),
          .exposed = log.exposed(),
          .in_use = in_use,
          .independent = log.entry().independent != 0,
          .of_another_job = log.has_records_of_another_job(),
          .in_use_elsewhere = in_use && log.entry().job != log.pool().job(),
          .member = log.is_member()};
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
