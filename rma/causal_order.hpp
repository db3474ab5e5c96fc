#pragma once

#include <absl/functional/function_ref.h>

#include <mutex>
#include <vector>

#include "logstore/pool/pool.hpp"
#include "rma/mailbox.hpp"
#include "rma/node_memory.hpp"

namespace pmembb {

// How much a node has heard from others. Each number grows with news of its kind, and perhaps without.
struct News {
  uint64_t enrolments = 0;
  uint64_t changes = 0;
  uint64_t writes = 0;

  static News heard_by(const PoolState& state) {
    return {state.remote_enrolments, state.remote_changes, state.remote_writes};
  }
};

// Carries two things between nodes, along with the program's own communication, so that whatever that orders stays
// ordered whatever the clocks do:
//  - the stamp bound, past which the receiver's clock is raised, so that its later writes win;
//  - each node's change count, whose growth makes the receiver's readers look again: after writes at the logs that
//    have writers, after other changes at all logs, and after an enrolment at the file's marks too.
// A node passes on what it has heard, so chains of messages work too. Thread-safe.
class CausalOrder {
 public:
  // Collective over the mailbox's ranks.
  CausalOrder(const Communicator& world, Mailbox& mailbox, Pool& pool, uint32_t node, uint32_t node_count);

  // Whether anything has happened since the job began. Until then, messages need no company.
  bool has_begun() const { return version() != first_version_ || state_.local_writes % 2 != 0; }
  // Sends `rank` what it has not been sent. To be called just before a message to it.
  void precede_message(int rank);

  // Carries the order in a collective, whose own messages then need no company. `reduce` replaces a summary with its
  // maximum over all ranks of `comm`. A second round follows only if nodes differ.
  using Summary = std::array<uint64_t, 4>;
  void meet(MPI_Comm comm, absl::FunctionRef<void(Summary&)> reduce);
  static bool thread_is_meeting() { return meeting_; }

 private:
  struct ChangeCount {
    uint64_t node;
    uint64_t count;
  };
  // In memory that the job's ranks on this node share. The job's lock guards changes.
  struct Board {
    Word first_local_count;
    Word digest;
    struct Line {
      Word count;
      Word received_at;  // The pool's `remote_writes` after it last changed.
    };
    Line& line(uint64_t node) { return reinterpret_cast<Line*>(this + 1)[node]; }
  };
  struct Sent {
    Word version;
    uint64_t received = 0;
  };

  // One count stands for all kinds of news. An overflow of one kind only passes for news of the next.
  static constexpr int kChangeShift = 16;
  static constexpr int kEnrolmentShift = 32;

  uint64_t version() const { return state_.stamp_bound + total_count() + state_.remote_writes; }
  uint64_t total_count() const {
    return (state_.local_enrolments << kEnrolmentShift) + (state_.local_changes << kChangeShift) +
           round_down(state_.local_writes, 2);
  }
  uint64_t local_count() const { return total_count() - board_->first_local_count; }
  void count_writes();
  void conclude(const Summary& maximum, MPI_Comm comm);
  void merge(Stamp stamp_bound, std::span<const ChangeCount> changes);

  static inline thread_local bool meeting_ = false;

  Mailbox& mailbox_;
  Pool& pool_;
  PoolState& state_;
  const uint32_t node_;
  const uint32_t node_count_;
  uint64_t first_version_ = 0;
  std::recursive_mutex sending_;
  std::vector<Sent> sent_;  // By rank.
  const NodeMemory memory_;
  Board* const board_ = reinterpret_cast<Board*>(memory_.data());
};

}  // namespace pmembb
