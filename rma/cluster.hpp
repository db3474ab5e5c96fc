#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "logstore/log/holder.hpp"
#include "rma/causal_order.hpp"
#include "rma/mailbox.hpp"
#include "rma/transport.hpp"

namespace pmembb {

// The job's nodes, and the ways to reach them. A node is a pool and the ranks that have mapped it. A job on one node
// has no transport, mailbox or causal order. Construction and destruction are collective. Thread-safe.
class Cluster {
 public:
  // A NIC reads only memory that it has pinned, which on tmpfs allocates the whole pool.
  enum class Rdma { kNever, kIfPossible, kRequired };

  Cluster(Communicator world, Pool& pool, Mailbox::Completed completed, Rdma rdma);
  ~Cluster();

  const Communicator& world() const { return world_; }
  bool spans_nodes() const { return nodes_.size() > 1; }
  uint32_t node() const { return node_of_[world_.rank()]; }
  uint32_t node_of(int rank) const { return node_of_[rank]; }
  const std::vector<int>& ranks_on(uint32_t node) const { return nodes_[node].ranks; }
  std::optional<uint32_t> node_with(uint64_t pool) const;

  // The pool of `rank`'s node, through that rank. Null for this node.
  RemotePool* pool_of(int rank);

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
  Transport& transport() const { return *transport_; }
  Mailbox* mailbox() const { return mailbox_.get(); }
  CausalOrder* causal_order() const { return causal_order_.get(); }

 private:
  struct Node {
    Geometry geometry;
    std::vector<int> ranks;
  };

  void connect(Rdma rdma);

  Communicator world_;
  Pool& pool_;
  std::vector<Node> nodes_;
  std::vector<uint32_t> node_of_;
  std::map<uint64_t, uint32_t> node_with_;
  std::unique_ptr<Mailbox> mailbox_;
  std::unique_ptr<CausalOrder> causal_order_;
  std::unique_ptr<Transport> transport_;
  std::string notice_;
  std::mutex mutex_;
  std::map<int, std::unique_ptr<RemotePool>> remote_pools_;
};

}  // namespace pmembb
