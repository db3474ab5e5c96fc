#pragma once

#include <map>
#include <optional>
#include <vector>

#include "logstore/pool/pool.hpp"

namespace pmembb {

// What every process of a job knows of one of its nodes.
struct NodeRecord {
  uint64_t pool = 0;
  uint64_t pool_size = 0;
  Shape shape{};
  std::array<char, 72> host{};
  // Where its agent listens: IPv4 addresses in network order, with zeros after the last.
  std::array<uint32_t, 4> addresses{};
  uint64_t port = 0;

  // Without addresses.
  static NodeRecord of(const Pool& pool);
};

// A job's nodes, and what it takes to reach their agents. A node is a pool and the processes that have mapped it.
class Directory {
 public:
  // An agent serves only those who know it. It travels over MPI, and to the agent through a socket.
  using Key = std::array<uint64_t, 2>;

  struct Terms {
    uint32_t own_node = 0;
    Key key{};
  };

  // `devices` lists the RDMA devices that the job may use, or is empty for any.
  Directory(std::vector<NodeRecord> records, const Terms& terms, std::string devices);
  // For passing it to the agent.
  std::string to_bytes() const;
  static Directory from_bytes(std::string_view bytes);

  uint32_t size() const { return records_.size(); }
  bool spans_nodes() const { return size() > 1; }
  uint32_t own_node() const { return terms_.own_node; }
  const NodeRecord& record(uint32_t node) const { return records_.at(node); }
  const Geometry& geometry(uint32_t node) const { return geometries_.at(node); }
  std::string_view host(uint32_t node) const { return record(node).host.data(); }
  std::optional<uint32_t> node_with(uint64_t pool) const;
  // Those of a node's addresses that cannot lead back to this host, as that of a container bridge would.
  std::vector<uint32_t> addresses(uint32_t node) const;

  const Key& key() const { return terms_.key; }
  // Whether every node is known to have an RDMA device that can register its pool. Threads may change it at any time.
  bool has_nics() const { return has_nics_ != 0; }
  void set_has_nics(bool has_nics) { has_nics_ = has_nics ? 1 : 0; }
  const std::string& devices() const { return devices_; }

 private:
  std::vector<NodeRecord> records_;
  Terms terms_;
  Word has_nics_;
  std::string devices_;
  std::vector<Geometry> geometries_;
  std::map<uint64_t, uint32_t> node_with_;
};

}  // namespace pmembb
