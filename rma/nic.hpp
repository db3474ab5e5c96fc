#pragma once

#include <memory>

#include "rma/directory.hpp"

namespace pmembb {

// An agent's RDMA device. It lets the job's other agents read the pool's segments, and reads theirs. Only a connection
// request that bears the job's key is accepted. Thread-safe.
class Nic {
 public:
  // A connection to one agent. Its errors name that node. Destroying it ends its reads. Not thread-safe.
  class Link {
   public:
    virtual ~Link() = default;

    virtual void get(LogOffset offset, void* target, size_t size) = 0;
    virtual void wait() = 0;
  };

  // Loads libfabric, which takes a fifth of a second and installs signal handlers. So ranks never call this.
  static std::unique_ptr<Nic> open(Pool& pool, const Directory& directory);
  virtual ~Nic() = default;

  virtual std::string address() const = 0;
  // `address` is that node's.
  virtual std::unique_ptr<Link> connect(uint32_t node, std::string_view address) = 0;
};

}  // namespace pmembb
