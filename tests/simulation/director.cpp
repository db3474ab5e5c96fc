// Plays the user, the batch system and bad luck: starts a scenario's jobs, lets its mishaps strike, and checks the end.

#include <bit>

#include "logstore/log/log_state.hpp"
#include "tests/simulation/history.hpp"
#include "tests/simulation/world/sandbox.hpp"

namespace pmembb::simulation {
namespace {

// Longer than clients trust their caches.
constexpr uint64_t kBetweenRounds = 3 * kSecond / 2;
// Longer than a dead job's unfinished write can explain a new modification time.
constexpr uint64_t kBeforeAUsersChange = 120 * kSecond;

class Director {
 public:
  explicit Director(const Scenario& scenario) : history_{scenario} {
    for (int index = 0; index < kFiles; ++index) history_.files.at(index).path = fmt::format("/data/file{}", index);
    scheduler->on_step = [this](StepKind kind) { count_step(kind); };
    world->on_stderr = [this](const std::string& line) { hear(line); };
    world->on_lost_write_back = [this](const Inode& inode) { note_lost_write_back(inode); };
  }

  void run() {
    for (const std::vector<Plan>& round : history_.scenario.rounds) {
      history_.command_errors.clear();
      play(round);
      if (!round.empty() && round.front().by_itself) check_epilogs(round);
    }
    check_the_end();
  }

 private:
  void play(const std::vector<Plan>& round) {
    std::vector<Thread*> launchers;
    launchers.reserve(round.size());
    for (const Plan& plan : round) {
      launchers.push_back(&scheduler->start_thread(
          scheduler->process(), [this, &plan, has_neighbour = round.size() > 1, &director = scheduler->thread()] {
            scheduler->sleep(plan.delay);
            plan.nodes.empty() ? change_as_user(plan) : launch(plan, has_neighbour);
            scheduler->wake(director, scheduler->now() + kMillisecond);
          }));
    }
    while (!std::ranges::all_of(launchers, &Thread::ended)) scheduler->wait_until(scheduler->now() + 100 * kSecond);
    scheduler->sleep(kBetweenRounds);
  }

  // Waits until `done`, which may change whenever a process of the job ends.
  template <typename Done>
  static void wait_for(const SimulatedJob& job, Done&& done) {
    while (!done()) {
      for (Process& process : scheduler->processes()) {
        if (process.job == job.number) process.waiting_for_end.push_back(&scheduler->thread());
      }
      scheduler->wait_until(kNever);
    }
  }

  void launch(const Plan& plan, bool has_neighbour) {
    const int number = static_cast<int>(history_.jobs.size());
    SimulatedFile& file = history_.files.at(plan.file);
    SimulatedJob& job = history_.jobs.emplace_back(
        SimulatedJob{plan, number, file, {scheduler->now()}, has_neighbour, file.deferred_on != 0});
    job.ranks.resize(plan.nodes.size());
    if (history_.is_redundant() && !plan.by_itself) note_nodes_left_out(job);
    std::vector<Endpoint*> members;
    for (int rank = 0; const int node : plan.nodes) {
      members.push_back(&job.ranks[rank]);
      members.back()->process =
          &scheduler->start_process(fmt::format("job{} rank {} on {}", number, rank, node), node, number,
                                    [this, &job, rank] { run_rank(history_, job, rank); });
      ++rank;
    }
    job.world = std::make_unique<Comm>(members);
    const auto killed = [](const Endpoint& rank) { return rank.process->killed; };
    const auto ended = [](const Endpoint& rank) { return rank.process->ended; };
    wait_for(job, [&] { return std::ranges::any_of(job.ranks, killed) || std::ranges::all_of(job.ranks, ended); });
    const bool died = std::ranges::any_of(job.ranks, killed);
    for (const Endpoint& rank : job.ranks) {  // As mpiexec does.
      if (!rank.process->ended) scheduler->sleep(scheduler->dice().magnitude(24));
      scheduler->kill(*rank.process);
    }
    const auto running = [&](const Process& process) { return process.job == number && !process.ended; };
    wait_for(job, [&] { return std::ranges::none_of(scheduler->processes(), running); });
    note_end(job, died);
    if (history_.is_redundant() && has_neighbour && !plan.by_itself)
      note_nodes_left_out(job);  // That may have written since.
  }

  // A job may give up the nodes that it does not have, and with them the writes that nothing has acknowledged.
  void note_nodes_left_out(SimulatedJob& job) {
    for (SimulatedFile& file : history_.files) {
      if (&file != &job.file && job.plan.kind != Plan::Kind::kCommand) continue;
      const uint32_t absent = file.deferred_on & ~job.nodes();
      file.losses += std::popcount(absent);
      file.touched_after_a_death |= file.touched && absent != 0 && job.has_neighbour;
      for (Write& write : file.model.writes()) write.may_be_lost |= !write.durable && absent != 0;
      file.deferred_on |= file.deferred_on != 0 ? job.nodes() : 0;  // Any of them may become a spare.
    }
  }

  void note_end(SimulatedJob& job, bool died) {
    // As with any file, clients show another job's writes only once their caches have expired.
    job.lifetime.ended = scheduler->now() + (world->hardware.caches ? kSecond : 0);
    const auto lost_agent = [&](const Process& process) {
      return process.job == job.number && process.is_agent && process.killed;
    };
    for (SimulatedFile& file : history_.files) file.job_has_died |= died || job.calls_have_failed;
    const auto closes = [](const Step& step) { return step.kind == Step::Kind::kClose; };
    job.file.died_closing |= died && std::ranges::any_of(job.plan.steps, closes);
    const bool unfinished = died && std::ranges::any_of(scheduler->processes(), lost_agent);
    const bool failed = job.calls_have_failed && (died || job.was_given_error);
    job.file.in_doubt = job.file.in_doubt || unfinished || failed;
    for (Write& write : job.file.model.writes()) {
      if (write.began.job != &job.lifetime) continue;
      write.may_be_lost = write.may_be_lost || (job.lost_power && !write.durable);
      write.may_be_late = write.in_sync_mode && !write.ended_as_burst && (unfinished || failed);
      write.may_be_reordered = write.in_sync_mode && failed;
    }
    // A job that has been stopped goes on only now.
    for (Process& process : scheduler->processes()) {
      if (process.stopped_until == kNever) process.stopped_until = scheduler->now() + 5 * kSecond;
    }
  }

  void change_as_user(const Plan& plan) {
    SimulatedFile& file = history_.files.at(plan.file);
    scheduler->sleep(kBeforeAUsersChange);
    if (!world->find(file.path)) return;
    if (plan.kind == Plan::Kind::kTouch) {
      file.touched_after_a_death |= file.job_has_died || history_.any_power_cut;
      file.touched = true;
      file.in_doubt |= file.touched_after_a_death;
      return world->find(file.path)->touch();
    }
    if (plan.kind == Plan::Kind::kRename) {
      const auto name = world->names.extract(file.path);
      world->names[file.path += "-moved"] = name.mapped();
      return;
    }
    file.changed_by_user = true;
    if (plan.kind != Plan::Kind::kRewrite) {
      world->remove(file.path);
      file.deferred_on = 0;
      file.pool_lost = false;
      file.losses = 0;
    }
    const int cells = plan.kind == Plan::Kind::kDelete ? 0 : static_cast<int>(scheduler->dice().below(kCells + 1));
    const uint8_t label = file.model.new_label();
    const Lifetime& now = user_changes_.emplace_back(Lifetime{scheduler->now(), scheduler->now()});
    file.model.add({.began = {&now}, .label = label, .ended = 0, .succeeded = true, .durable = true}, 0, cells);
    file.model.add({.began = {&now}, .ended = 0, .succeeded = true, .durable = true}, cells, kCells);
    if (plan.kind == Plan::Kind::kDelete) return;
    const auto inode = plan.kind == Plan::Kind::kReplace ? world->create(file.path) : world->find(file.path);
    inode->truncate(0, 0);
    for (int cell = 0; cell < cells; ++cell) {
      inode->write(0, cell * kCellSize, std::string(kCellSize, static_cast<char>(FileModel::byte_of(label, cell))));
    }
    inode->sync(0);
  }

  SimulatedJob* current_job() {
    const int number = scheduler->process().job;
    return number < 0 ? nullptr : &*std::next(history_.jobs.begin(), number);
  }

  void count_step(StepKind kind) {
    SimulatedJob* job = current_job();
    if (job == nullptr) return;
    for (auto mishap = job->mishaps_due.begin(); mishap != job->mishaps_due.end(); ++mishap) {
      if (mishap->counted != kind || --mishap->after != 0) continue;
      const Mishap due = *mishap;
      job->mishaps_due.erase(mishap);
      return strike(*job, due);
    }
  }

  void strike(SimulatedJob& job, const Mishap& mishap) {
    Process& victim = scheduler->process();
    switch (mishap.kind) {
      case Mishap::Kind::kKill:
        return scheduler->kill(victim);
      case Mishap::Kind::kCancel:
        return scheduler->kill_all([&](const Process& process) { return process.job == job.number; });
      case Mishap::Kind::kPowerCut:
        return cut_power(1 << victim.node);
      case Mishap::Kind::kBlackout:
        return cut_power((1 << kMostNodes) - 1);
      case Mishap::Kind::kLoseNode:
        return cut_power(1 << victim.node, true);
      case Mishap::Kind::kLoseOther:
        return cut_power(1 << job.plan.nodes[scheduler->dice().below(job.plan.nodes.size())], true);
      case Mishap::Kind::kStop:
        return stop(job, victim);
      case Mishap::Kind::kDelay:
        return scheduler->sleep(scheduler->dice().below(20 * kMillisecond));
      case Mishap::Kind::kFailCalls:
        victim.calls_to_fail = mishap.calls;
        job.calls_have_failed = job.file.in_doubt = true;
        // A burst that cannot be drained stays in its log, whatever the program does next.
        for (Write& write : job.file.model.writes()) {
          write.may_be_late |= write.began.job == &job.lifetime && write.in_sync_mode && !write.ended_as_burst;
        }
    }
  }

  // A job on another file must be able to end meanwhile.
  void stop(SimulatedJob& job, Process& victim) {
    const auto needs_nothing_of_it = [&](const SimulatedJob& other) {
      const bool both_jobs = other.plan.kind == Plan::Kind::kJob && job.plan.kind == Plan::Kind::kJob;
      return both_jobs && &other != &job && !other.inherits && !job.inherits && other.lifetime.ended == kNever;
    };
    const auto stopped = [](const Process& process) { return !process.ended && process.stopped_until == kNever; };
    const bool for_long = !victim.is_agent && std::ranges::any_of(history_.jobs, needs_nothing_of_it) &&
                          std::ranges::none_of(scheduler->processes(), stopped);
    scheduler->trace("stopped");
    history_.any_stopped = true;
    for (SimulatedFile& file : history_.files) file.in_doubt = true;
    // Some agents are stopped for longer than others wait for them.
    const bool given_up = victim.is_agent && scheduler->dice().one_in(2);
    job.agent_fell_silent = job.agent_fell_silent || given_up;
    victim.stopped_until = for_long ? kNever : scheduler->now() + (given_up ? 20 : 5) * kSecond;
    scheduler->sleep(0);
  }

  void cut_power(uint32_t nodes, bool destroys_pools = world->hardware.medium == MediumKind::kTmpfs) {
    for (SimulatedFile& file : history_.files) {
      for (Write& write : file.model.writes()) write.may_be_lost = write.may_be_lost || !write.durable;
      file.in_doubt = true;
      file.pool_lost = file.pool_lost || (destroys_pools && (file.deferred_on & nodes) != 0);
      file.losses += destroys_pools ? std::popcount(file.deferred_on & nodes) : 0;
    }
    for (SimulatedJob& job : history_.jobs) {
      const auto is_cut = [&](int node) { return (nodes >> node & 1) != 0; };
      job.lost_power = job.lost_power || std::ranges::any_of(job.plan.nodes, is_cut);
    }
    history_.any_power_cut = true;
    world->cut_power(nodes, destroys_pools);
  }

  void note_lost_write_back(const Inode& inode) {
    for (SimulatedFile& file : history_.files) {
      if (world->find(file.path).get() != &inode) continue;
      file.in_doubt = true;
      for (Write& write : file.model.writes()) write.may_be_lost |= !write.durable && !write.kept_by_log;
      for (SimulatedJob& job : history_.jobs) job.has_lost_writes |= &job.file == &file;
    }
  }

  // A dead job's burst may be dropped only for a reason, and with a line that says so.
  void hear(const std::string& line) {
    SimulatedFile& file = history_.files.at(line.find("file1") != std::string::npos ? 1 : 0);
    if ((file.modes_were_mixed || file.touched_after_a_death) && line.find("is not replayed") != std::string::npos) {
      for (Write& write : file.model.writes()) write.may_be_lost |= !write.in_sync_mode && write.began.job->began != 0;
    }
    if (!line.starts_with("pmembb: dropped")) return;
    if (!file.in_doubt && !file.changed_by_user && !file.model.has_races()) violation("needless drop: " + line);
    give_up_bursts(file);
  }

  // A plain `pmembb drain` on each node must succeed, and leave no mark, unless the manual names a reason.
  void check_epilogs(const std::vector<Plan>& round) const {
    const auto is_disturbed = [](const Plan& plan) { return plan.steps.empty() || plan.steps.front().mishap; };
    const auto is_odd = [&](const SimulatedFile& file) {
      return file.changed_by_user || file.modes_were_mixed || file.touched_after_a_death || file.pool_lost;
    };
    const auto may_puzzle_a_node = [](const SimulatedFile& file) { return file.touched || file.died_closing; };
    const auto was_disturbed = [](const SimulatedJob& job) {
      return job.calls_have_failed || job.lost_power || (job.plan.by_itself && !job.armed.empty());
    };
    if (std::ssize(round) < world->hardware.nodes || std::ranges::any_of(round, is_disturbed) ||
        history_.any_power_cut || std::ranges::any_of(history_.files, is_odd) ||
        std::ranges::any_of(history_.jobs, was_disturbed))
      return;
    for (const std::string& error : history_.command_errors) {
      const bool puzzled = error.find("cannot tell by itself") != std::string::npos &&
                           std::ranges::any_of(history_.files, may_puzzle_a_node);
      if (!puzzled && error.find("in the middle of a joint step") == std::string::npos)
        violation("needless failure of an epilog: " + error);
    }
    for (const SimulatedFile& file :
         history_.command_errors.empty() ? std::span(history_.files) : std::span<const SimulatedFile>()) {
      const auto inode = world->find(file.path);
      const bool keeps_twins = world->hardware.like_lustre && !world->hardware.has_attributes;
      if (inode && !keeps_twins && is_marked(*inode)) violation("the epilogs have left a mark on " + file.path);
    }
  }

  // After `pmembb drain` on all nodes, the real files must be whole, and nothing must be left anywhere.
  void check_the_end() {
    Plan command{Plan::Kind::kCommand, 0, {}, {{Step::Kind::kEnd}}};
    for (int node = 0; node < world->hardware.nodes; ++node) command.nodes.push_back(node);
    history_.command_errors.clear();
    play({command});
    const Lifetime afterwards{scheduler->now()};
    for (SimulatedFile& file : history_.files) {
      const std::string name = file.path.substr(0, file.path.find('-'));
      const auto names_it = [&](const std::string& error) { return error.find(name) != std::string::npos; };
      if (std::ranges::any_of(history_.command_errors, names_it) &&
          (history_.is_beyond_repair(file) || file.modes_were_mixed || file.touched_after_a_death))
        continue;
      const auto inode = world->find(file.path);
      // With all of its nodes lost, only the mark is left to say that the file is incomplete.
      if (history_.is_redundant() && history_.is_beyond_repair(file) && inode && is_marked(*inode)) continue;
      std::string bytes = inode ? inode->contents() : "";
      bytes.resize(kCells * kCellSize);
      for (const std::string& error : history_.command_errors) {
        // A burst whose drain has failed is kept for the operator, instead of being dropped.
        const bool kept =
            file.in_doubt && error.starts_with("the log of") && error.find("is not replayed") != std::string::npos;
        if (names_it(error) && kept) give_up_bursts(file);
        if (names_it(error) && !kept && !file.changed_by_user) violation("needless failure of the command: " + error);
      }
      file.model.check_read({&afterwards}, 0, bytes, true);
    }
    if (history_.command_errors.empty()) return check_that_nothing_is_left();
    if (history_.command_errors.front().find("/data/") == std::string::npos) {
      violation("needless failure of the command: " + history_.command_errors.front());
    }
  }

  static bool is_marked(const Inode& inode) {
    const auto is_beside = [](const auto& name) { return name.first.find("/user.pmembb.") != std::string::npos; };
    return !inode.extended_attributes.empty() || std::ranges::any_of(world->names, is_beside);
  }

  static void give_up_bursts(SimulatedFile& file) {
    for (Write& write : file.model.writes()) write.may_be_lost |= write.in_sync_mode && !write.ended_as_burst;
  }

  // After a power cut, a mark may outlive its log until the file is next opened. A client without attributes leaves
  // one that no longer counts.
  void check_that_nothing_is_left() const {
    const bool may_leave_marks =
        history_.any_power_cut || (world->hardware.like_lustre && !world->hardware.has_attributes);
    for (const SimulatedFile& file : history_.files) {
      const auto inode = world->find(file.path);
      for (const auto& [name, value] : inode && !may_leave_marks ? inode->extended_attributes : Inode::Texts()) {
        if (!value.empty()) violation(fmt::format("leftover mark: {} has {}", file.path, name));
      }
    }
    const Geometry geometry(kSmallestPool);
    for (int node = 0; node < world->hardware.nodes; ++node) {
      for (uint32_t slot = 0; world->pool_file(node) && slot < geometry.file_count; ++slot) {
        const std::byte* place = &world->nodes.at(node).memory.bytes()[static_cast<uint64_t>(geometry.file(slot))];
        const auto& entry = *reinterpret_cast<const FileEntry*>(place);
        if (entry.token == 0) continue;
        violation(fmt::format("leftover log: node{} has one that is {}", node, name_of(stored_state(entry))));
      }
    }
  }

  History history_;
  std::list<Lifetime> user_changes_;
};

}  // namespace

std::string run(const Scenario& scenario, bool traces) {
  return run_in_sandbox([&] {
    // The sandbox frees these. Destroying them would run the destructors of processes that have been killed.
    scheduler = new Scheduler(scenario.schedule, traces);
    world = new World(scenario.hardware);
    scheduler->run([director = new Director(scenario)] { director->run(); });
    return fmt::format("passed: {:x}", scheduler->digest());
  });
}

}  // namespace pmembb::simulation
