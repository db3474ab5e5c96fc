#pragma once

#include <map>
#include <optional>

#include "rma/cluster.hpp"

namespace pmembb {

// The ranks that do something to a file together, and where they are. Rank 0 is the root.
//
// As a route, it reaches the nodes that have a member through that member, and the others through their agents. So it
// serves only inside a collective call, between two meetings. A group of one serves at any time.
class Group : public Route {
 public:
  // What each rank brings to a meeting, and what it takes away.
  struct Tally {
    uint64_t sum = 0;
    uint64_t opinion = 0;
    bool unanimous = true;  // All opinions were equal.
  };

  // This process alone.
  explicit Group(Cluster& cluster) : Group(cluster, Communicator()) {}
  Group(Cluster& cluster, Communicator comm);

  const Communicator& comm() const { return comm_; }
  bool is_root() const { return comm_.rank() == 0; }
  bool alone() const { return comm_.size() == 1; }
  int root_in_world() const { return root_in_world_; }

  uint32_t node_count() const { return members_.size(); }
  // This node's place among the group's nodes, and this rank's among the group's ranks on it.
  uint32_t node_place() const { return node_place_; }
  uint32_t place_on_node() const { return place_on_node_; }
  uint32_t ranks_on_node() const { return members_.at(cluster_->node()).size(); }
  bool leads_node() const { return place_on_node_ == 0; }

  bool has_member_on(uint32_t node) const { return members_.contains(node); }
  // Sorted.
  std::vector<uint32_t> nodes() const;

  RemotePool* pool_of(uint32_t node) const override;
  Reply ask(uint32_t node, std::string_view request) const override;
  void serve_others() const override;

  // A barrier that carries the causal order. Throws, on every rank, the failure of the lowest that has one.
  Tally meet(const Tally& mine, std::optional<Error> failure = std::nullopt) const;
  void meet() const { meet({}); }

  // Runs `work` and meets.
  template <typename Work>
  void together(Work&& work) const {
    meet({}, failure_of(work));
  }
  template <typename Work>
  void at_root(Work&& work) const {
    meet({}, is_root() ? failure_of(work) : std::nullopt);
  }

 private:
  // The member through which to reach a node that has any.
  int contact(uint32_t node) const;

  Cluster* cluster_;
  Communicator comm_;
  std::map<uint32_t, std::vector<int>> members_;  // Ranks in the job, by node.
  int root_in_world_;
  uint32_t node_place_;
  uint32_t place_on_node_;
};

}  // namespace pmembb
