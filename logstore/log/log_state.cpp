#include "logstore/log/log_state.hpp"

namespace pmembb {

std::optional<LogState> next_state(LogState state, LogEvent event) {
  using State = LogState;
  using Event = LogEvent;
  struct Move {
    State from;
    Event event;
    State to;
  };
  static constexpr auto kMoves = std::to_array<Move>({
      {State::kOpen, Event::kBeginFreeing, State::kFreeing},
      {State::kFreeing, Event::kEndFreeing, State::kOpen},

      {State::kOpen, Event::kFreeze, State::kFrozen},
      {State::kFrozen, Event::kPrepare, State::kPrepared},
      {State::kPrepared, Event::kCommit, State::kCommitted},
      {State::kCommitted, Event::kConclude, State::kFrozen},
      {State::kFrozen, Event::kThaw, State::kOpen},

      // A drain that ends early leaves its logs undecided. The next one takes them as they are, and decides.
      {State::kPrepared, Event::kThaw, State::kPrepared},
      {State::kCommitted, Event::kThaw, State::kCommitted},
      {State::kPrepared, Event::kFreeze, State::kPrepared},
      {State::kCommitted, Event::kFreeze, State::kCommitted},
      {State::kCommitted, Event::kCommit, State::kCommitted},
      {State::kPrepared, Event::kAbort, State::kFrozen},

      {State::kOpen, Event::kLeave, State::kLeaving},
      {State::kPrepared, Event::kLeave, State::kLeaving},
      {State::kCommitted, Event::kLeave, State::kLeaving},
      {State::kSetAside, Event::kLeave, State::kLeaving},
      {State::kLeaving, Event::kLeave, State::kLeaving},
      {State::kLeaving, Event::kRemove, State::kGone},

      {State::kOpen, Event::kSetAside, State::kSetAside},
      {State::kFreeing, Event::kSetAside, State::kSetAside},
      {State::kPrepared, Event::kSetAside, State::kSetAside},
      {State::kCommitted, Event::kSetAside, State::kSetAside},
      {State::kSetAside, Event::kReinstate, State::kOpen},
  });
  for (const Move& move : kMoves) {
    if (move.from == state && move.event == event) return move.to;
  }
  return std::nullopt;
}

FileOffset freeable_below(const FileEntry& log, const SegmentEntry& segment) {
  const LogState state = stored_state(log);
  if (state == LogState::kLeaving) return kEndOfLog;
  return state == LogState::kFreeing || state == LogState::kCommitted ? planned_limit(log, segment) : 0;
}

FileOffset planned_limit(const FileEntry& log, const SegmentEntry& segment) {
  // A joint drain of format 1 has no id, and takes every record.
  if (is_undecided(stored_state(log)) && joint_drain_of(log) == 0) return kEndOfLog;
  return segment.next_freed_below.valid() ? segment.next_freed_below : FileOffset{0};
}

LogState stored_state(const FileEntry& entry) {
  const Standing standing{static_cast<uint64_t>(entry.standing)};
  if (standing != Standing::kLive) return standing == Standing::kLeaving ? LogState::kLeaving : LogState::kSetAside;
  constexpr std::array kByPhase{LogState::kOpen, LogState::kPrepared, LogState::kFreeing, LogState::kCommitted};
  return kByPhase.at(entry.phase % kByPhase.size());
}

std::string_view name_of(LogState state) {
  constexpr std::array kNames{"gone", "open", "freeing", "frozen", "prepared", "committed", "leaving", "set aside"};
  return kNames.at(static_cast<size_t>(state));
}

}  // namespace pmembb
