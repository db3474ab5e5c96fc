#pragma once

#include <mutex>
#include <vector>

#include "logstore/pool/pool.hpp"
#include "rma/mailbox.hpp"

namespace pmembb {

// Carries two things between nodes, along with the program's own communication, so that whatever that orders stays
// ordered whatever the clocks do:
//  - the horizon, past which the receiver's clock is raised, so that its later writes win;
//  - each node's count of news, whose change makes the receiver's readers look at marks and quiet logs again.
// A node passes on what it has heard, so chains of messages work too. Thread-safe.
class Gossip {
 public:
  // Collective over the mailbox's ranks.
  Gossip(const Communicator& world, Mailbox& mailbox, Pool& pool, uint32_t node, uint32_t node_count);
  ~Gossip();

  // Whether anything has happened since the job began. Until then, messages need no company.
  bool has_begun() const { return version() != first_version_; }
  // Sends `rank` what it has not been sent. To be called just before a message to it.
  void precede_message(int rank);

  // For collectives: the maximum of these over all ranks goes to `conclude`, which communicates only if nodes differ.
  using Summary = std::array<uint64_t, 4>;
  Summary summary();
  void conclude(const Summary& maximum, MPI_Comm comm);

 private:
  struct News {
    uint64_t node;
    uint64_t count;
  };
  // In memory that the job's ranks on this node share. The pool's lock guards changes.
  struct Board {
    Word first_told;
    Word digest;
    struct Line {
      Word count;
      Word heard_at;  // The pool's `news_heard` after it last changed.
    };
    Line& line(uint64_t node) { return reinterpret_cast<Line*>(this + 1)[node]; }
  };
  struct Sent {
    Word version;
    uint64_t heard = 0;
  };

  uint64_t version() const { return state_.horizon + state_.news_told + state_.news_heard; }
  uint64_t told() const { return state_.news_told - board_->first_told; }
  size_t board_size() const { return sizeof(Board) + node_count_ * sizeof(Board::Line); }
  void hear(Stamp horizon, std::span<const News> news);

  Mailbox& mailbox_;
  Pool& pool_;
  PoolState& state_;
  const uint32_t node_;
  const uint32_t node_count_;
  Board* board_ = nullptr;
  uint64_t first_version_ = 0;
  std::recursive_mutex sending_;
  std::vector<Sent> sent_;  // By rank.
};

}  // namespace pmembb
