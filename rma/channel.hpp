#pragma once

#include <map>
#include <mutex>

#include "rma/connection.hpp"
#include "rma/nic.hpp"
#include "rma/route.hpp"

namespace pmembb {

// The route to other nodes through their agents, which answer whatever their ranks are doing. Connections are made when
// they are first needed. Nothing here calls MPI. Thread-safe.
class Channel : public Route {
 public:
  explicit Channel(const Directory& directory);
  ~Channel() override;

  RemotePool* pool_of(uint32_t node) const override;
  Reply ask(uint32_t node, std::string_view request) const override;

  const Directory& directory() const { return directory_; }
  // Throws if the node's agent cannot be reached, and then nothing has been asked of it.
  void connect(uint32_t node) const;
  // Adds to a word of a cell, and returns its old value.
  uint64_t add(uint32_t node, LogOffset offset, int64_t amount) const;

  // For an agent: from now on, records travel by one-sided reads to and from the agents that have done the same. It
  // does nothing in a job without NICs, and says so if it fails.
  void open_nic(Pool& pool);
  // For the reply to a request of that name.
  std::string nic_address() const;

 private:
  class PoolOfAgent;
  struct Line;
  // Calls have lines of their own, since the end of a connection undoes what its calls have frozen.
  enum class Use { kReads, kCalls };
  using Lines = std::multimap<std::pair<uint32_t, Use>, std::unique_ptr<Line>>;

  std::unique_ptr<Line> take_line(uint32_t node, Use use) const;
  void put_back(uint32_t node, Use use, std::unique_ptr<Line> line) const;
  void get(uint32_t node, const PoolAccess& access, void* target) const;
  void wait(uint32_t node) const;

  const Directory& directory_;
  std::mutex opening_;
  bool tried_nic_ = false;
  std::unique_ptr<Nic> nic_;
  std::atomic<Nic*> open_nic_ = nullptr;

  mutable std::mutex mutex_;
  mutable std::map<uint32_t, std::unique_ptr<RemotePool>> pools_;
  mutable Lines idle_;
  // By thread and node.
  mutable std::map<std::pair<uint64_t, uint32_t>, std::unique_ptr<Line>> reading_;
};

// The same route, which also leaves this node's share of the work to its agent, if that serves other nodes too.
class AgentsOnly : public Route {
 public:
  explicit AgentsOnly(const Channel& channel) : channel_(channel) {}

  RemotePool* pool_of(uint32_t node) const override { return channel_.pool_of(node); }
  Reply ask(uint32_t node, std::string_view request) const override { return channel_.ask(node, request); }
  bool leads_to_own_node() const override { return channel_.directory().spans_nodes(); }

 private:
  const Channel& channel_;
};

}  // namespace pmembb
