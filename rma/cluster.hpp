#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "rma/causal_order.hpp"
#include "rma/channel.hpp"
#include "rma/mailbox.hpp"
#include "rma/port.hpp"
#include "rma/transport.hpp"

namespace pmembb {

// What the product needs to know of the MPI library, and cannot ask through MPI.
struct MpiLibrary {
  Mailbox::Completed completed = nullptr;
  std::function<Interfaces()> interfaces;
  // Whether the program can order its ranks in ways that no news travels with, or overtakes. `own_windows` are
  // pmembb's.
  bool (*orders_unseen)(int own_windows) = nullptr;
};

// The job's ranks and nodes, and the ways to reach them. A job on one node has no transport, mailbox or causal order.
// Construction and destruction are collective. Thread-safe.
class Cluster {
 public:
  // A NIC reads only memory that it has pinned, which on tmpfs allocates the whole pool.
  enum class Rdma { kNever, kIfPossible, kRequired };

  Cluster(Communicator world, Pool& pool, const MpiLibrary& library, Rdma rdma);
  // For a process outside MPI, which counts as the only rank, and has just the channel to the other nodes.
  Cluster(Directory directory, Pool& pool);

  // Nodes exchange data by messages until they have a window. Making one may connect all pairs of ranks and registers
  // the pool, so it is put off until the job's ranks open a file together. Collective over `all`, which has all of
  // them. Returns whether it was the first call.
  bool connect(const Communicator& all);

  const Communicator& world() const { return world_; }
  const Directory& directory() const { return *directory_; }
  bool spans_nodes() const { return ranks_on_.size() > 1; }
  uint32_t node() const { return node_of_[world_.rank()]; }
  uint32_t node_of(int rank) const { return node_of_[rank]; }
  const std::vector<int>& ranks_on(uint32_t node) const { return ranks_on_[node]; }
  bool leads_node() const { return ranks_on(node()).front() == world_.rank(); }

  Channel& channel() { return *channel_; }
  // The pool of `rank`'s node, through that rank. Null for this node. Unless the transport is "rdma", that rank must be
  // in the same collective call.
  RemotePool* pool_of(int rank);
  // Adds to a word of a cell on `rank`'s node, and returns its old value.
  uint64_t add_to_cell(int rank, LogOffset offset, int64_t amount);

  // To be called just before one of the program's messages, in a job that spans nodes. `peer` gives the other rank, or
  // -1 for one of another job, and is called only once this job has written something.
  template <typename Peer>
  void precede_message(Peer&& peer) {
    mailbox_->poll(true);  // What this rank has been told must reach its node before the message does.
    if (!causal_order_->has_begun()) return;
    if (const int rank = peer(); rank >= 0 && node_of(rank) != node()) causal_order_->precede_message(rank);
  }

  // Whether a reader must look at other nodes even if it has heard nothing from them.
  bool news_may_be_missed() const { return orders_unseen_ != nullptr && orders_unseen_(window_ready_ ? 1 : 0); }

  std::string_view transport_name() const {
    return messages_ ? transport().name() : spans_nodes() ? "channel" : "shared-memory";
  }
  // Why the transport is slower than the user may expect. Empty if it is not.
  const std::string& notice() const { return notice_; }
  Mailbox* mailbox() const { return mailbox_.get(); }
  CausalOrder* causal_order() const { return causal_order_.get(); }

 private:
  Directory exchange_records(const MpiLibrary& library);
  Transport& transport() const { return window_ready_ ? *window_ : *messages_; }
  void make_window(const Communicator& world);
  bool has_agent(uint32_t node);

  Communicator world_;
  Pool& pool_;
  const Rdma rdma_;
  bool (*const orders_unseen_)(int);
  std::vector<std::vector<int>> ranks_on_;
  std::vector<uint32_t> node_of_;
  Descriptor reserved_port_;
  std::optional<Directory> directory_;
  std::optional<Channel> channel_;
  std::unique_ptr<Mailbox> mailbox_;
  std::unique_ptr<CausalOrder> causal_order_;
  std::unique_ptr<Transport> messages_;
  std::unique_ptr<Transport> window_;
  std::atomic<bool> window_ready_ = false;
  std::atomic<bool> connecting_ = false;  // Or done with that.
  std::string notice_;
  std::mutex mutex_;
  std::map<std::pair<Transport*, int>, std::unique_ptr<RemotePool>> remote_pools_;
  std::set<uint32_t> without_agent_;
};

}  // namespace pmembb
