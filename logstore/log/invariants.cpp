#include "logstore/log/invariants.hpp"

namespace pmembb {

int broken_invariant(const FileLog& log) {
  const LogState state = log.state();
  const FileEntry& entry = log.entry();
  const std::vector<Segment> segments = log.segments();
  const auto all = [&](auto&& holds) { return std::ranges::all_of(segments, holds); };
  const auto nothing_to_free = [&](const Segment& segment) {
    return state != LogState::kGone && freeable_below(entry, segment.entry()) <= segment.entry().freed_below;
  };
  if (state != LogState::kFreeing && !all(nothing_to_free)) return 1;
  if (state == LogState::kGone || state == LogState::kLeaving || state == LogState::kSetAside) return 0;
  if (state == LogState::kFreeing) return 2;

  const bool in_joint_drain = state != LogState::kOpen;
  if (in_joint_drain && !all([](const Segment& segment) { return segment.state().sealed(); })) return 3;
  if (in_joint_drain && log.holds_bursts()) return 4;
  if (is_undecided(state) != (joint_drain_of(entry) != 0) || is_undecided(state) != (entry.polled.epoch % 2 != 0)) {
    return 5;
  }
  if (!all([](const Segment& segment) { return segment.entry().durable <= segment.records(); })) return 6;
  const auto within_bounds = [&](const Segment& segment) {
    return !segment.state().sealed() || segment.live().empty() || entry.polled.bounds.extent().covers(segment.live());
  };
  if (!all(within_bounds)) return 7;
  return !log.holds_bursts() && !segments.empty() && entry.enrolment == 0 && entry.rebooted == 0 ? 8 : 0;
}

}  // namespace pmembb
