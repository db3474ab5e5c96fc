// The connections between ranks and their agent.

#include "fcoll/agent_link.hpp"

#include "base/error.hpp"
#include "fcoll/agent.hpp"
#include "tests/simulation/world/world.hpp"

namespace pmembb {
namespace {

using simulation::Process;
using simulation::scheduler;

struct Socket {
  Process* agent = nullptr;
  std::vector<Process*> ranks;
  bool has_message = false;
  std::vector<int> descriptors;  // The agent's, which it has not received yet.
};

Socket& socket_here() {
  static auto& sockets = *new std::map<std::pair<int, int>, Socket>;
  return sockets[{scheduler->process().job, scheduler->process().node}];
}

bool connected() {
  const Socket& socket = socket_here();
  return socket.agent != nullptr && !socket.agent->ended &&
         std::ranges::count(socket.ranks, &scheduler->process()) != 0;
}

void notify(Socket& socket) {
  socket.has_message = true;
  scheduler->wake(*socket.agent->threads.front());
}

}  // namespace

void AgentLink::connect() {
  if (connected() || !simulation::world->hardware.agents_start || attempts_left_-- <= 0) return;
  Socket& socket = socket_here();
  Process& rank = scheduler->process();
  if (socket.agent == nullptr || socket.agent->ended) {
    const auto work = [job = pool_.job(), path = pool_path_] {
      if (const auto failure = failure_of([&] { run_agent(job, path); })) scheduler->trace("{}", failure->what());
    };
    socket = {
        &scheduler->start_process(fmt::format("job{} agent on {}", rank.job, rank.node), rank.node, rank.job, work)};
    socket.agent->is_agent = true;
  }
  socket.ranks.push_back(&rank);
  rank.waiting_for_end.push_back(socket.agent->threads.front());
  notify(socket);
}

bool AgentLink::hand_over(const Descriptor& file) {
  if (simulation::world->begin_call("sendmsg", 0, {ENOBUFS}) != 0) return false;
  connect();
  if (!connected()) return false;
  Socket& socket = socket_here();
  socket.descriptors.push_back(static_cast<int>(socket.agent->descriptors.size()));
  socket.agent->descriptors.push_back(simulation::description_of(file.get()));
  notify(socket);
  return true;
}

void AgentLink::note_log_gone() {
  if (connected()) notify(socket_here());
}

std::vector<Descriptor> RankLinks::receive(int milliseconds) {
  Socket& socket = socket_here();
  if (!socket.has_message && std::ranges::none_of(socket.ranks, &Process::ended)) {
    scheduler->wait_until(milliseconds < 0 ? simulation::kNever
                                           : scheduler->now() + milliseconds * simulation::kMillisecond);
  }
  socket.has_message = false;
  any_ended_ = std::erase_if(socket.ranks, [](const Process* rank) { return rank->ended; }) != 0 || any_ended_;
  ranks_.resize(socket.ranks.size());
  std::vector<Descriptor> files;
  for (const int number : std::exchange(socket.descriptors, {})) files.emplace_back(number);
  return files;
}

}  // namespace pmembb
