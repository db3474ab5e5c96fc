#pragma once

#include <optional>
#include <string_view>

#include "base/error.hpp"
#include "logstore/pool/format.hpp"

// The states of a log, and the moves between them. docs/protocol.md explains them.
namespace pmembb {

enum class LogState {
  kGone,
  kOpen,       // It takes records.
  kFreeing,    // Records that this node has drained by itself are going, all of them or after a crash none.
  kFrozen,     // It takes no records, for a joint drain's sake. If the process that froze it dies, it is open again.
  kPrepared,   // That drain has put its records up to a cut in the real file. They go if any log of that drain commits.
  kCommitted,  // Every log of that drain was prepared. Those records count no more, and it is the others' evidence.
  kLeaving,    // It is empty or discarded, and its mark is being removed.
  kSetAside,   // Someone else has changed the file. Its records are kept, but are not replayed.
};

enum class LogEvent {
  kBeginFreeing,
  kEndFreeing,
  kFreeze,
  kPrepare,
  kCommit,
  kAbort,
  kConclude,  // Every log of the drain has committed.
  kThaw,
  kLeave,
  kRemove,
  kSetAside,
  kReinstate,
};

// The one transition function. Nothing if the event cannot happen in that state.
std::optional<LogState> next_state(LogState state, LogEvent event);

// The one decision on which records may be freed: a segment's bytes below the file offset that this returns.
FileOffset freeable_below(const FileEntry& log, const SegmentEntry& segment);
// What that is, or will be after a commit, for a log that is freeing or undecided.
FileOffset planned_limit(const FileEntry& log, const SegmentEntry& segment);

// Whether a log's records can be trusted only after a look at the other logs of its joint drain.
inline bool is_undecided(LogState state) { return state == LogState::kPrepared || state == LogState::kCommitted; }

// What a file entry says, on whichever node. It cannot show that a log is frozen.
LogState stored_state(const FileEntry& entry);
// The joint drain of a log that is undecided. 0 for any other log, and for a drain that format 1 recorded.
inline uint64_t joint_drain_of(const FileEntry& entry) { return entry.phase >> kPhaseBits; }

std::string_view name_of(LogState state);

// Thrown on meeting a log that a process has left in the middle of a step. A joint drain puts it right.
struct InterruptedLog : Error {
  InterruptedLog() : Error(Cause::kIo, "a drain of the file was interrupted, and must be finished first") {}
};

}  // namespace pmembb
