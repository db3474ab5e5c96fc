#pragma once

#include <functional>
#include <string>

#include "logstore/log/holder.hpp"

namespace pmembb {

// A way to reach a job's other nodes: through their agents, or through their ranks while those are in the same
// collective call. The protocol and the aggregators know no more of either than this.
class Route {
 public:
  // Waits for a reply, and throws if none can be had. It must be called, once.
  using Reply = std::function<std::string()>;

  virtual ~Route() = default;

  // Null for this node.
  virtual RemotePool* pool_of(uint32_t node) const = 0;
  // Sends a request to another node's HolderService. It does not wait for the reply, and throws nothing.
  virtual Reply ask(uint32_t node, std::string_view request) const = 0;
  // Whether requests for this node go that way too. Otherwise the caller serves them itself.
  virtual bool leads_to_own_node() const { return false; }
  // Answers those who reach this node through this process. For long stretches of other work.
  virtual void serve_others() const {}
};

}  // namespace pmembb
