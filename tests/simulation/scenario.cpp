#include "tests/simulation/scenario.hpp"

#include <fmt/format.h>

#include <numeric>

namespace pmembb::simulation {
namespace {

class Generator {
 public:
  Generator(uint64_t seed, bool redundant) : dice_(seed), redundant_(redundant) {}

  Scenario scenario() {
    hardware_ = {.nodes = dice_.among({1, 2, 2, 3, 3, 3, 3, 4, 5}),
                 .medium = dice_.among({MediumKind::kTmpfs, MediumKind::kTmpfs, MediumKind::kFsdax, MediumKind::kFsdax,
                                        MediumKind::kDisk}),
                 .segments = dice_.among({2U, 4U, 8U, 8U}),
                 .has_nics = dice_.one_in(2),
                 .caches = dice_.one_in(3),
                 .has_attributes = !dice_.one_in(8),
                 .agents_start = !dice_.one_in(32)};
    hardware_.like_lustre = !hardware_.caches && dice_.one_in(4);
    if (redundant_)
      hardware_.nodes = dice_.among({2, 3, 3, 4, 4, 5}), hardware_.segments = dice_.among({6U, 8U, 12U, 24U});
    Scenario scenario{dice_.word(), hardware_, hardware_.medium == MediumKind::kTmpfs && dice_.one_in(2)};
    if (redundant_) scenario.redundancy = dice_.among({1, 1, 2}), scenario.set_size = dice_.among({2, 3, 8, 8});
    // Each scenario leans its own way, which finds more than an even mix of everything does.
    sync_share_ = redundant_ ? dice_.among({0, 0, 0, 1}) : dice_.among({0, 0, 1, 4});
    span_ = dice_.among({4, 16, kCells});
    moves_ = sync_share_ == 4 && dice_.one_in(2);
    for (int rounds = dice_.among({1, 1, 2, 2, 3}) + (moves_ ? 1 : 0); rounds > 0; --rounds) {
      std::vector<Plan>& round = scenario.rounds.emplace_back(1, job(0, Plan::Kind::kJob));
      if (dice_.one_in(5)) round.push_back(neighbour());
      if (dice_.one_in(8)) scenario.rounds.push_back({{Plan::Kind::kTouch}});
      if (dice_.one_in(4)) scenario.rounds.push_back(epilogs());
      if (dice_.one_in(redundant_ ? 4 : 6)) scenario.rounds.push_back({command()});
      if (dice_.one_in(redundant_ ? 3 : 8)) scenario.rounds.push_back({job(0, Plan::Kind::kVisitor)});
      using enum Plan::Kind;
      if (dice_.one_in(8)) scenario.rounds.push_back({{dice_.among({kDelete, kReplace, kRewrite, kRename})}});
    }
    return scenario;
  }

 private:
  int below(int limit) { return static_cast<int>(dice_.below(limit)); }

  std::vector<int> placement(int extra_ranks) {
    std::vector<int> nodes(hardware_.nodes);
    std::iota(nodes.begin(), nodes.end(), 0);
    std::rotate(nodes.begin(), nodes.begin() + below(hardware_.nodes), nodes.end());
    if (moves_ || dice_.one_in(5)) nodes.resize(1 + below(moves_ ? std::min(hardware_.nodes, 2) : hardware_.nodes));
    if (redundant_ && nodes.size() > 1 && dice_.one_in(5)) nodes.pop_back();
    for (int extra = below(extra_ranks + 1); extra > 0; --extra) nodes.push_back(nodes[dice_.below(nodes.size())]);
    return nodes;
  }

  DrainMode mode() {
    using enum DrainMode;
    return below(4) < sync_share_ ? kSync : dice_.among({kBackground, kManual, kKeep});
  }

  Step access(Step::Kind kind, int rank) {
    Step step{kind, rank};
    step.width = std::min(span_, dice_.among({1, 1, 2, 8}));
    step.first = below(span_ - step.width + 1) + (dice_.one_in(4) ? kCells - span_ : 0);
    return step;
  }

  // The ranks' pieces interleave, and are enough for a burst.
  void add_checkpoint(Plan& plan) {
    const int ranks = static_cast<int>(plan.nodes.size());
    const int writers = 1 + below(std::min(ranks, 4));
    const int first_rank = below(ranks);
    const int first = below(8);
    const int count = std::min((kCells - first) / writers, 12 + below(16));
    for (int place = 0; place < writers; ++place) {
      plan.steps.push_back({.kind = Step::Kind::kWrite,
                            .rank = (first_rank + place) % ranks,
                            .first = first + place,
                            .stride = writers,
                            .count = count});
    }
  }

  void add_step(Plan& plan) {
    using enum Step::Kind;
    const int ranks = static_cast<int>(plan.nodes.size());
    const Step::Kind kind =
        plan.kind == Plan::Kind::kVisitor
            ? dice_.among({kRead, kRead, kSize, kPause})
            : dice_.among({kWrite, kWrite, kWrite, kWrite, kWrite, kWrite, kRead, kRead, kMessage, kMessage, kBarrier,
                           kSync, kPause, kAlone, dice_.among({kOpen, kWriteTogether, kSize, kFlush, kResize})});
    if (kind == kWrite && below(6) <= sync_share_) return add_checkpoint(plan);
    if (redundant_ && plan.kind == Plan::Kind::kJob && dice_.one_in(4)) plan.steps.push_back({kSync});
    Step step = access(kind, below(ranks));
    if (kind == kRead && dice_.one_in(2)) step.first = 0, step.width = kCells;
    if (kind == kMessage) step.peer = below(ranks);
    if (kind == kPause) step.time = dice_.magnitude(dice_.one_in(3) ? 30 : 23);
    if (kind == kOpen || kind == kAlone) step.mode = mode();
    if (kind == kAlone) step.flushes = !dice_.one_in(3);
    plan.steps.push_back(step);
    // The next write is often ordered after this one, or a late one on another node.
    if (kind == kWrite && dice_.one_in(2)) {
      Step next = step;
      next.rank = below(ranks);
      plan.steps.push_back(dice_.one_in(2) ? Step{kBarrier} : Step{kMessage, step.rank, next.rank});
      plan.steps.push_back(next);
    }
    if (kind == kAlone && dice_.one_in(2)) {
      plan.steps.push_back({.kind = kPause, .rank = below(ranks), .time = dice_.magnitude(23)});
      plan.steps.push_back(access(kWrite, plan.steps.back().rank));
    }
  }

  void add_mishap(Plan& plan) {
    using enum Mishap::Kind;
    Step* step = &plan.steps[dice_.below(plan.steps.size())];
    // Most of the protocol runs in the calls that may drain.
    for (int tries = below(4); tries > 0 && step->kind < Step::Kind::kBarrier; --tries) {
      step = &plan.steps[dice_.below(plan.steps.size())];
    }
    const StepKind counted = dice_.among({StepKind::kStore, StepKind::kFence, StepKind::kCall});
    const uint64_t reach = (counted == StepKind::kFence ? 16 : 100) * plan.nodes.size();
    step->mishap = {
        dice_.among({kKill, kKill, kCancel, kPowerCut, kPowerCut, kBlackout, kStop, kDelay, kFailCalls, kFailCalls}),
        counted, 1 + dice_.below(dice_.one_in(3) ? reach / 8 : reach), dice_.among({1, 1, 3, 4, 20})};
    if (!redundant_) return;
    // Sets are formed and mended in the open.
    if (dice_.one_in(3)) {
      std::swap(step->mishap, plan.steps.front().mishap);
      step = &plan.steps.front();
    }
    step->mishap->after *= dice_.among({1, 1, 2, 5});
    if (dice_.one_in(2)) step->mishap->kind = dice_.among({kLoseNode, kLoseOther});
  }

  // Two nodes overlap, one of them drains for both, and a third begins to write about then.
  void add_late_node(Plan& plan) {
    using enum Step::Kind;
    Step write = access(kWrite, below(2));
    Step alone = access(kAlone, below(2));
    alone.mode = DrainMode::kManual;
    alone.flushes = true;
    alone.mishap = {dice_.among({Mishap::Kind::kKill, Mishap::Kind::kPowerCut}), StepKind::kFence,
                    dice_.between(8, 30)};
    plan.steps.push_back(write);
    plan.steps.push_back({kBarrier});
    write.rank = 1 - write.rank;
    plan.steps.insert(
        plan.steps.end(),
        {write, {kSync}, alone, {.kind = kPause, .rank = 2, .time = dice_.below(4 * kMillisecond)}, access(kWrite, 2)});
  }

  // The agents drain overlapping writes while the program writes on, and something happens to one of them.
  void add_background_drain(Plan& plan) {
    using enum Step::Kind;
    using enum Mishap::Kind;
    plan.steps.front().mode = DrainMode::kBackground;
    add_checkpoint(plan);
    const Step piece = plan.steps.back();
    Step write = access(kWrite, below(2));
    plan.steps.insert(plan.steps.end(), {{kBarrier}, write, {kSync}});
    write.rank = below(static_cast<int>(plan.nodes.size()));
    Step pause{.kind = kPause, .rank = write.rank, .time = dice_.magnitude(dice_.one_in(3) ? 35 : 24)};
    pause.mishap = {dice_.among({kKill, kKill, kStop, kStop, kDelay, kPowerCut, kFailCalls}), StepKind::kCall,
                    dice_.between(1, 60 * plan.nodes.size()), 3};
    Step alone = write;
    alone.kind = kAlone;
    alone.mode = mode();
    alone.flushes = true;
    plan.steps.push_back(pause);
    // One agent may stop in the middle of its share, and another die.
    if (pause.mishap->kind == kStop) {
      plan.steps.back().time = 30 * kMillisecond;
      pause.time = kSecond / 5;
      pause.mishap = {kKill, StepKind::kCall, dice_.between(1, 8)};
      plan.steps.push_back(pause);
      alone.first = piece.first + piece.stride * below(piece.count);
      alone.width = 1;
      alone.rank = plan.steps.back().rank = plan.steps.end()[-2].rank = piece.rank;
    }
    plan.steps.push_back(dice_.one_in(4) ? write : alone);
  }

  Plan job(int file, Plan::Kind kind) {
    Plan plan{kind, file, placement(kMostRanks - kMostNodes), {{.kind = Step::Kind::kOpen, .mode = mode()}}};
    if (kind == Plan::Kind::kJob && sync_share_ == 0 && plan.nodes.size() >= 3 && dice_.one_in(4)) add_late_node(plan);
    if (kind == Plan::Kind::kJob && sync_share_ == 0 && plan.nodes.size() >= 2 && dice_.one_in(4))
      add_background_drain(plan);
    for (int steps = 1 + below(kind == Plan::Kind::kJob ? 8 : 3); steps > 0; --steps) add_step(plan);
    if (!dice_.one_in(10)) plan.steps.push_back({Step::Kind::kClose});
    if (dice_.one_in(6)) plan.steps.push_back({.kind = Step::Kind::kPause, .time = dice_.magnitude(30)});
    plan.steps.push_back({Step::Kind::kEnd});
    if (moves_ && dice_.one_in(2)) {
      const auto burst = std::ranges::max_element(plan.steps, {}, &Step::count);
      burst->mishap = {Mishap::Kind::kCancel, StepKind::kStore, dice_.between(1, 400)};
    }
    for (int mishaps = dice_.among({0, 1, 1, 1, 2}); mishaps > 0; --mishaps) add_mishap(plan);
    return plan;
  }

  Plan command() {
    Plan plan{Plan::Kind::kCommand, 0, placement(0), {{Step::Kind::kEnd}}};
    if (!dice_.one_in(4)) add_mishap(plan);
    return plan;
  }

  // All at once or one after another, and perhaps not on all nodes.
  std::vector<Plan> epilogs() {
    std::vector<Plan> round;
    const int spread = dice_.among({20, 25, 32});
    for (const int node : placement(0)) {
      Plan& plan = round.emplace_back(Plan{Plan::Kind::kCommand, 0, {node}, {{Step::Kind::kEnd}}});
      plan.delay = dice_.magnitude(spread);
      plan.by_itself = true;
      if (dice_.one_in(8)) add_mishap(plan);
    }
    return round;
  }

  Plan neighbour() {
    Plan plan = dice_.one_in(2) ? job(1, Plan::Kind::kJob) : dice_.one_in(2) ? job(0, Plan::Kind::kVisitor) : command();
    plan.delay = dice_.magnitude(25);
    return plan;
  }

  Dice dice_;
  const bool redundant_;
  Hardware hardware_;
  int sync_share_ = 0;  // In quarters.
  bool moves_ = false;  // Jobs run on few nodes, and are often cancelled.
  int span_ = 0;        // In cells. Single accesses crowd into so many.
};

}  // namespace

Scenario generate(uint64_t seed, bool redundant) { return Generator(seed, redundant).scenario(); }

std::string describe(const Step& step) {
  using enum Step::Kind;
  constexpr std::array kSteps{"open", "write", "write together", "read",  "size",  "message", "barrier",
                              "sync", "flush", "resize",         "pause", "alone", "close",   "end"};
  constexpr std::array kMishaps{"kill",  "cancel",     "power cut",     "blackout",     "stop",
                                "delay", "fail calls", "lose the node", "lose any node"};
  constexpr std::array kCounted{"stores", "fences", "calls"};
  const auto is = [&](auto... kinds) { return ((step.kind == kinds) || ...); };
  std::string text = kSteps.at(static_cast<size_t>(step.kind));
  if (is(kWrite, kRead, kSize, kMessage, kPause, kAlone)) text += fmt::format(", rank {}", step.rank);
  if (is(kMessage)) text += fmt::format(" to {}", step.peer);
  if (is(kPause)) text += fmt::format(", {} us", step.time / kMicrosecond);
  if (is(kOpen, kAlone)) text += fmt::format(", {}{}", name_of(step.mode), step.flushes ? ", flushed" : "");
  if (is(kResize)) text += fmt::format(" to {} cells", step.first);
  if (is(kWrite, kWriteTogether, kRead, kAlone)) text += fmt::format(", {} cells from {}", step.width, step.first);
  if (step.count > 1) text += fmt::format(", {} times, {} apart", step.count, step.stride);
  if (const auto& mishap = step.mishap) {
    text += fmt::format("; after {} {}: {}", mishap->after, kCounted.at(static_cast<size_t>(mishap->counted)),
                        kMishaps.at(static_cast<size_t>(mishap->kind)));
    if (mishap->kind == Mishap::Kind::kFailCalls) text += fmt::format(" ({})", mishap->calls);
  }
  return text;
}

std::string describe(const Scenario& scenario) {
  constexpr std::array kPlans{"job", "visitor", "command", "delete", "replace", "rewrite", "rename", "touch"};
  const Hardware& hardware = scenario.hardware;
  std::string text = fmt::format(
      "{} nodes, {} pools of {} segments on {}{}{}{}{}\n", hardware.nodes, scenario.default_pool ? "default" : "named",
      hardware.segments, name_of(hardware.medium), hardware.has_nics ? ", NICs" : "",
      hardware.caches        ? ", caching clients"
      : hardware.like_lustre ? ", Lustre"
                             : "",
      hardware.has_attributes ? "" : ", no attributes", hardware.agents_start ? "" : ", no agents");
  if (scenario.redundancy != 0)
    text += fmt::format("redundancy {}, sets of {}\n", scenario.redundancy, scenario.set_size);
  for (const std::vector<Plan>& round : scenario.rounds) {
    for (const Plan& plan : round) {
      text += fmt::format("{}{}{}, file {}, nodes {}\n",
                          &plan == &round.front() ? "" : "beside it: ", kPlans.at(static_cast<size_t>(plan.kind)),
                          plan.by_itself ? " by itself" : "", plan.file, fmt::join(plan.nodes, " "));
      for (const Step& step : plan.steps) text += fmt::format("  {}\n", describe(step));
    }
  }
  return text;
}

}  // namespace pmembb::simulation
