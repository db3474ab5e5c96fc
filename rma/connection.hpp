#pragma once

#include <memory>

#include "base/error.hpp"
#include "rma/wire.hpp"

namespace pmembb {

// "cannot reach the agent on HOST: REASON".
Error unreachable_agent(const Directory& directory, uint32_t node, std::string_view reason);

// A TCP connection to another node's agent. Its errors name that node, and it is of no use after one. Not thread-safe.
class Connection {
 public:
  // Returns once the agent has accepted the key.
  Connection(const Directory& directory, uint32_t node);
  ~Connection();

  // Never waits. The reply goes to `target`, if there is one, and must then fill it.
  void send(const RequestHeader& header, std::string_view body = {}, std::span<char> target = {});
  // Waits for all replies, and returns the last that had no target.
  std::string wait();
  // Whether the agent has hung up since the last `wait`.
  bool closed() const;

 private:
  class State;

  std::unique_ptr<State> state_;
};

}  // namespace pmembb
