// The connections between ranks and their agent.

#include "fcoll/agent.hpp"
#include "tests/simulation/world/agents.hpp"

namespace pmembb {

simulation::AgentSockets& simulation::agent_sockets(int node) {
  static auto& sockets = *new std::map<std::pair<int, int>, AgentSockets>;
  return sockets[{scheduler->process().job, node}];
}

namespace {

using simulation::AgentSockets;
using simulation::Process;
using simulation::scheduler;

AgentSockets& sockets_here() { return simulation::agent_sockets(scheduler->process().node); }

bool connected() {
  return sockets_here().alive() && std::ranges::count(sockets_here().ranks, &scheduler->process()) != 0;
}

void notify(AgentSockets& sockets) {
  sockets.has_news = true;
  scheduler->wake(*sockets.agent->threads.front());
}

}  // namespace

bool AgentLink::connect() {
  if (connected() || !simulation::world->hardware.agents_start || attempts_left_-- <= 0) return connected();
  AgentSockets& sockets = sockets_here();
  Process& rank = scheduler->process();
  if (!sockets.alive()) {
    const auto work = [setup = setup()] {
      if (const auto failure = failure_of([&] { run_agent(setup, Descriptor()); }))
        scheduler->trace("{}", failure->what());
    };
    sockets = {
        &scheduler->start_process(fmt::format("job{} agent on {}", rank.job, rank.node), rank.node, rank.job, work)};
    sockets.agent->is_agent = true;
  }
  sockets.ranks.push_back(&rank);
  rank.waiting_for_end.push_back(sockets.agent->threads.front());
  notify(sockets);
  return true;
}

bool AgentLink::hand_over(const AgentOrder& order, const Descriptor& file) {
  if (simulation::world->begin_call("sendmsg", 0, {ENOBUFS}) != 0 || !connect()) return false;
  AgentSockets& sockets = sockets_here();
  sockets.orders.emplace_back(order, sockets.agent->descriptors.size(), nullptr);
  sockets.agent->descriptors.push_back(simulation::description_of(file.get()));
  notify(sockets);
  return true;
}

void AgentLink::tell(const AgentOrder& order) {
  if (!connected()) return;
  sockets_here().orders.emplace_back(order, -1, nullptr);
  notify(sockets_here());
}

std::string AgentLink::ask(AgentOrder order) {
  if (!connected()) return "";
  const auto answer = std::make_shared<std::optional<std::string>>();
  sockets_here().orders.emplace_back(order, -1, [answer](const std::string& text) { *answer = text; });
  notify(sockets_here());
  for (const Process* agent = sockets_here().agent; !*answer && !agent->ended;) scheduler->nap(0);
  return answer->value_or("");
}

std::vector<RankLinks::Delivery> RankLinks::receive(int milliseconds) {
  AgentSockets& sockets = sockets_here();
  if (!sockets.has_news && std::ranges::none_of(sockets.ranks, &Process::ended)) {
    scheduler->wait_until(milliseconds < 0 ? simulation::kNever
                                           : scheduler->now() + milliseconds * simulation::kMillisecond);
  }
  sockets.has_news = false;
  any_ended_ = std::erase_if(sockets.ranks, [](const Process* rank) { return rank->ended; }) != 0 || any_ended_;
  ranks_.resize(sockets.ranks.size());
  std::vector<Delivery> deliveries;
  for (const auto& [order, file, answer] : std::exchange(sockets.orders, {})) {
    deliveries.push_back({order, Descriptor(file), answer});
  }
  return deliveries;
}

}  // namespace pmembb
