#include "fcoll/agent.hpp"

#include "fcoll/agent_link.hpp"
#include "fcoll/dead_bursts.hpp"
#include "logstore/drain/burst_drain.hpp"
#include "logstore/drain/burst_timer.hpp"
#include "logstore/file/witness.hpp"

namespace pmembb {
namespace {

// A rank's own timer has not got to a burst of this age, so the rank may be stopped.
constexpr uint64_t kNeglected = BurstTimer::kLongestBurst + kSecond / 10;
// For this long after a job's death, a change that bears the job's own time is taken for the job's.
constexpr uint64_t kJustDied = kSecond / 30;
constexpr int kTickMilliseconds = 150;
constexpr int kDyingTickMilliseconds = 2;

class Agent {
 public:
  Agent(uint64_t job, std::string pool_path) : job_(job), pool_path_(std::move(pool_path)) {}

  void run() {
    do {
      listen();
      if (!held_.empty()) look_after_logs();
    } while (ranks_.any_connected() || pool().job_alive(job_));
    look_after_logs();
    // What is left is in doubt, or its descriptor never came, as when an earlier agent died with it.
    FileTable files(pool(), false);
    const auto left = [&](const FileLog& log) { return log.entry().job == job_ && !Witness(log).failed(); };
    DeadBursts(pool(), files, DeadBursts::Role::kAgent, left).finish_and_tell();
  }

 private:
  // Opened late, so that a job that logs nothing and ends cleanly has the pool to itself.
  Pool& pool() {
    if (!pool_) pool_.emplace(PoolOptions{.path = pool_path_, .job = agent_of(job_), .create = false});
    return *pool_;
  }

  // Waits for the ranks or for the next tick, and takes in all that has come.
  void listen() {
    const bool all_ended = ranks_.any_ended() && !ranks_.any_connected();
    for (Descriptor& file : ranks_.receive(all_ended       ? kDyingTickMilliseconds
                                           : held_.empty() ? -1
                                                           : kTickMilliseconds)) {
      failure_of([&] {  // Without the descriptor, the file can still be found by its name.
        auto real = std::make_shared<RealFile>(std::move(file), "");
        const FileId id = real->id();
        held_.try_emplace(id, pool(), std::move(real), std::make_shared<Counters>());
      });
    }
  }

  // Drains what the ranks will not, and closes the files that have no burst log left.
  void look_after_logs() {
    std::map<FileId, BufferedFile> still_needed;
    for (const FileLog& log : FileLog::all(pool())) {
      const auto file = held_.find(log.id());
      if (!log.holds_bursts() || file == held_.end() || Witness(log).failed()) continue;
      if (auto failure = failure_of([&] { look_after(file->second, log); })) warn(failure->what());
    }
    for (const FileLog& log : FileLog::all(pool())) {
      if (log.holds_bursts() && !Witness(log).failed()) still_needed.insert(held_.extract(log.id()));
    }
    held_.swap(still_needed);
    if (pool().job_alive(job_)) trusted_at_ = nanoseconds();
  }

  void look_after(BufferedFile& file, FileLog log) {
    const bool dead = !log.in_use_by_running_job();
    if (!dead && (log.segments().empty() || (!ranks_.any_ended() && age_of(log) < kNeglected))) return;
    const auto lock = DrainLock::try_take(log, false);
    if (!lock || !log.exists()) return;
    if (dead) log.recover();
    const uint64_t before = file.counters()[kBytesDrained];
    // A log's own activity shows that its job was alive then, even if this process was asleep.
    const Stamp now = pool().clock().now();
    const uint64_t idle = now - std::min(now, Witness(log).last_activity());
    const uint64_t unwatched = dead ? std::min(idle, nanoseconds() - trusted_at_) : 0;
    // Ranks that wrote to the same bytes in no order may have spoilt a sample.
    Witness(log).forget_changed_samples(file.real(), nanoseconds() - unwatched + kJustDied);
    drain_witnessed(file, log, unwatched);
    if (file.counters()[kBytesDrained] != before) trusted_at_ = nanoseconds();  // Working is not stalling.
  }

  const uint64_t job_;
  const std::string pool_path_;
  std::optional<Pool> pool_;
  RankLinks ranks_;
  std::map<FileId, BufferedFile> held_;
  // When the job was last known to be alive, so that whatever had happened to its files was its own doing.
  uint64_t trusted_at_ = nanoseconds();
};

}  // namespace

void run_agent(uint64_t job, const std::string& pool_path) { Agent(job, pool_path).run(); }

}  // namespace pmembb
