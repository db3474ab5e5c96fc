#pragma once

#include "fcoll/agent_link.hpp"
#include "tests/simulation/world/world.hpp"

namespace pmembb::simulation {

struct Stream;

// A job's agent on one node, and the sockets that wait for it in the kernel.
struct AgentSockets {
  bool alive() const { return agent != nullptr && !agent->ended; }

  Process* agent = nullptr;
  std::vector<Process*> ranks;
  bool has_news = false;
  std::vector<std::tuple<AgentOrder, int, std::function<void(const std::string&)>>> orders;  // With its descriptor.

  Thread* server = nullptr;
  bool listens = true;
  std::vector<std::shared_ptr<Stream>> streams;
};

// Those of the current process's job.
AgentSockets& agent_sockets(int node);

}  // namespace pmembb::simulation
