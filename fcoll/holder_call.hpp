#pragma once

#include <string>

#include "fcoll/drain_stage.hpp"
#include "logstore/log/roster.hpp"

// What one process can ask of a file's log on any node. Readers never need this. It is for the steps that change a log,
// which its own node must make persistent.
namespace pmembb {

// Where in the job one of a file's logs is.
struct HolderId {
  uint32_t node;
  uint32_t slot;
  uint64_t token;

  // By token, since jobs that share a file must agree on the order, and number their nodes differently.
  auto operator<=>(const HolderId& other) const { return token <=> other.token; }
  bool operator==(const HolderId&) const = default;
};

// The part of a log that a joint drain takes.
struct Holding {
  HolderId id;
  uint64_t cut;  // The segments up to this generation.
  Extent bounds;
  uint64_t bytes;  // Roughly.
  uint64_t has_partial_writers;

  // The caller holds the drain lock, and has sealed the log at `cut`.
  static Holding of(const FileLog& log, uint32_t node, uint64_t cut);
};

enum class HolderStep : uint64_t {
  kDescribe,
  kFinishChange,  // That a process has died in.
  kCheckTables,

  // These two find the node's log by the FileId in the payload. The first creates it if need be, and answers with its
  // LogAddress, or with nothing. The second answers with the SetEntry of each member that it has.
  kJoin,
  kDescribeSets,
  // Answers with the LogAddress of the node's log of a file, which it creates and marks if need be, or with nothing if
  // that cannot be a home. The payload is the FileId and the DrainMode, so there is no need for a slot and a token.
  kOfferHome,
  // Puts the Follower in the payload on the roster. This and the next answer with nothing if they have not.
  kEnrol,
  // Takes the followers whose tokens are the payload off the roster. The argument is the latest modification time that
  // they have caused, or 0 if the file has to be asked.
  kStrikeOff,
  kFinishLeaving,  // For a follower. A nonzero argument says that it has been struck off.

  // Taking over from a job that has ended.
  kRecover,
  kAdopt,       // Verifies it, and makes this job answer for it; for an operator (nonzero argument), even if damaged.
  kSetAside,    // Keeps it, but never replays it. A running job's needs a nonzero argument, and no writers.
  kCompare,     // Answers with a Comparison, unless the log is out of service.
  kAcceptTime,  // The argument is a modification time that needs no further explaining.
  kDecide,      // The argument is the LogEvent for an undecided log, whose job has ended.
  kDrainByItself,
  kDiscard,  // Unless the file is open on the node. The argument may be kRootStrikesOff.

  // A joint drain begins by taking the drain lock, which the node then keeps for it.
  kHold,
  // The same for one behind the program. It makes another such drain give way only with a nonzero argument.
  kHoldBehind,

  // The rest need that.
  kFreeze,  // Answers with a Holding.
  // Exposes the log, and checks it below the argument. Behind the program, it lets the writers go on, and answers with
  // a ShareProgress after a second at most.
  kVerify,
  kBid,    // The next four are the functions of BackgroundShare.
  kWrite,  // The argument is the rate.
  kPoll,   // The same, or kStopWriting.
  kAdvance,
  kPrepare,  // To free what is below the argument. With a payload, only of segments that a close has made room for.
  kCommit,
  kAbort,
  kConclude,
  kThaw,  // The argument may have any of the bits below.

  // For members, in member_steps.cpp. The first two answer with nothing if they fail.
  kEnlist,       // Makes a new log a member of the SetEntry in the payload.
  kKeepCharter,  // Answers with the segment of the copy. The argument is the version that the file's mark names.
  kSeat,         // Confirms it with the SetEntry in the payload.
  kUnseat,       // The argument is the version whose mark is about to go.
  kSurvey,       // The argument may have the bits kSealFirst and kVerifyFirst.
  kCombine,      // Answers with an outcome for each Combination.
  kAcknowledge,
  kDropParity,
};

// No aggregator is left, of this drain or an earlier one.
inline constexpr uint64_t kNobodyWrites = 1;
// A follower that leaves waits for kFinishLeaving.
inline constexpr uint64_t kRootStrikesOff = 2;
// The member's charter has lost its mark.
inline constexpr uint64_t kDisbanded = 4;

inline constexpr uint64_t kSealFirst = 1;
inline constexpr uint64_t kVerifyFirst = 2;

inline constexpr uint64_t kStopWriting = UINT64_MAX;

struct HolderCall {
  HolderStep step;
  uint64_t argument = 0;
  uint64_t joint_drain = 0;
};

struct HolderAnswer {
  enum class Outcome : uint32_t { kDone, kBusy, kFailed };
  struct Head {
    Outcome outcome = Outcome::kBusy;  // Someone has the drain lock, and the step must be tried again.
    Cause cause = Cause::kIo;
    LogReport report;  // Of the log as the step has left it.
  };

  Head head;
  std::string payload;  // The text of a failure.

  bool busy() const { return head.outcome == Outcome::kBusy; }
};

}  // namespace pmembb
