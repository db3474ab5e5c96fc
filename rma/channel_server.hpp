#pragma once

#include <memory>

#include "base/descriptor.hpp"
#include "rma/wire.hpp"

namespace pmembb {

// An agent's end of the channel. One thread answers reads, and another runs calls, which may wait for a file system.
// Both sleep while nobody asks anything.
//
// A client gets nothing before it has sent the job's key. It is dropped if it sends anything else, if it takes more
// than a few seconds, or if it is the oldest of too many that have not. So is one whose request is malformed or too
// long.
class ChannelServer {
 public:
  // Whatever one of these throws drops the client.
  class Service {
   public:
    virtual ~Service() = default;

    // These two do not wait.
    virtual AccessedBytes access(const PoolAccess& access) = 0;
    virtual std::string nic_address() = 0;

    // `client` names a connection, and is never 0.
    virtual std::string call(uint64_t client, std::string_view request) = 0;
    // For a client that has made calls, and has gone.
    virtual void part_with(uint64_t client) = 0;
    // Runs once a second after a call, until it returns false.
    virtual bool tick() = 0;
  };

  // `listener` is from `listen_on_port`.
  ChannelServer(Descriptor listener, const Directory& directory, Service& service);
  ~ChannelServer();

 private:
  class State;

  std::unique_ptr<State> state_;
};

}  // namespace pmembb
