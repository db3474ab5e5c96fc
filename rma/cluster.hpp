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
};

// The job's ranks and nodes, and the ways to reach them. A job on one node has no transport, mailbox or causal order.
// Construction and destruction are collective. Thread-safe.
class Cluster {
 public:
  // A NIC reads only memory that it has pinned, which on tmpfs allocates the whole pool.
  enum class Rdma { kNever, kIfPossible, kRequired };

  Cluster(Communicator world, Pool& pool, const MpiLibrary& library, Rdma rdma);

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

  std::string_view transport_name() const { return transport_ ? transport_->name() : "shared-memory"; }
  // Why the transport is slower than the user may expect. Empty if it is not.
  const std::string& notice() const { return notice_; }
  Mailbox* mailbox() const { return mailbox_.get(); }
  CausalOrder* causal_order() const { return causal_order_.get(); }

 private:
  Directory exchange_records(const MpiLibrary& library);
  void connect(Rdma rdma);
  bool has_agent(uint32_t node);

  Communicator world_;
  Pool& pool_;
  std::vector<std::vector<int>> ranks_on_;
  std::vector<uint32_t> node_of_;
  Descriptor reserved_port_;
  std::optional<Directory> directory_;
  std::optional<Channel> channel_;
  std::unique_ptr<Mailbox> mailbox_;
  std::unique_ptr<CausalOrder> causal_order_;
  std::unique_ptr<Transport> transport_;
  std::string notice_;
  std::mutex mutex_;
  std::map<int, std::unique_ptr<RemotePool>> remote_pools_;
  std::set<uint32_t> without_agent_;
};

}  // namespace pmembb
