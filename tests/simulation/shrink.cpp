#include "tests/simulation/shrink.hpp"

#include "tests/simulation/history.hpp"

namespace pmembb::simulation {
namespace {

// Leaving anything out changes the schedule, so each candidate gets several.
constexpr int kSchedules = 20;

std::string kind_of_result(const Scenario& scenario) {
  const std::string result = run(scenario);
  return result.substr(0, result.find(':'));
}

// Each is a little smaller than `scenario`, and the larger cuts come first.
std::vector<Scenario> candidates(const Scenario& scenario) {
  std::vector<Scenario> smaller;
  const auto erase = [](auto& items, size_t index) { items.erase(items.begin() + static_cast<int64_t>(index)); };
  for (size_t round = 0; round < scenario.rounds.size(); ++round) erase(smaller.emplace_back(scenario).rounds, round);
  for (size_t round = 0; round < scenario.rounds.size(); ++round) {
    for (size_t index = 0; index < scenario.rounds[round].size(); ++index) {
      const Plan& plan = scenario.rounds[round][index];
      const auto copy = [&]() -> Plan& { return smaller.emplace_back(scenario).rounds[round][index]; };
      if (scenario.rounds[round].size() > 1) erase(smaller.emplace_back(scenario).rounds[round], index);
      for (size_t step = 0; step < plan.steps.size(); ++step) {
        if (step != 0 && step + 1 != plan.steps.size()) erase(copy().steps, step);
        if (plan.steps[step].mishap) copy().steps[step].mishap.reset();
        if (plan.steps[step].count > 1) copy().steps[step].count = 1;
      }
      const int last = static_cast<int>(plan.nodes.size()) - 1;
      const auto needs_last = [&](const Step& step) { return step.rank == last || step.peer == last; };
      if (last > 0 && std::ranges::none_of(plan.steps, needs_last)) copy().nodes.pop_back();
    }
  }
  return smaller;
}

}  // namespace

Scenario shrink(Scenario scenario) {
  const std::string kind = kind_of_result(scenario);
  const auto still_fails = [&](Scenario& candidate) {
    for (int tries = 0; tries < kSchedules; ++tries, ++candidate.schedule) {
      if (kind_of_result(candidate) == kind) return true;
    }
    return false;
  };
  for (bool shrunk = true; shrunk;) {
    std::vector<Scenario> smaller = candidates(scenario);
    const auto found = std::find_if(smaller.begin(), smaller.end(), still_fails);
    shrunk = found != smaller.end();
    if (shrunk) scenario = *found;
  }
  return scenario;
}

}  // namespace pmembb::simulation
