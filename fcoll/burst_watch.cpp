#include "fcoll/burst_watch.hpp"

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

}  // namespace

void BurstWatch::add(Descriptor file) {
  auto real = std::make_shared<RealFile>(std::move(file), "");
  const FileId id = real->id();
  held_.try_emplace(id, pool_, std::move(real), std::make_shared<Counters>());
}

void BurstWatch::look(bool any_rank_ended) {
  std::map<FileId, BufferedFile> still_needed;
  const auto needs_care = [](const FileLog& log) {
    return log.exists() && log.holds_bursts() && !Witness(log).failed();
  };
  for (const FileLog& log : FileLog::all(pool_)) {
    if (!needs_care(log)) continue;
    const FileId id = log.id();
    still_needed.insert(held_.extract(id));
    const auto file = still_needed.find(id);
    if (file == still_needed.end()) continue;
    if (auto failure = failure_of([&] { look_after(file->second, log, any_rank_ended); })) warn(failure->what());
  }
  held_.swap(still_needed);
  if (pool_.job_alive(pool_.job())) trusted_at_ = nanoseconds();
}

void BurstWatch::look_after(BufferedFile& file, FileLog log, bool any_rank_ended) {
  const bool dead = !log.in_use_by_running_job();
  if (!dead && (log.segments().empty() || (!any_rank_ended && age_of(log) < kNeglected))) return;
  const auto lock = DrainLock::try_take(log, false);
  if (!lock || !log.exists()) return;
  if (dead) log.recover();
  const uint64_t before = file.counters()[kBytesDrained];
  // A log's own activity shows that its job was alive then, even if this process was asleep.
  const Stamp now = pool_.clock().now();
  const uint64_t idle = now - std::min(now, Witness(log).last_activity());
  const uint64_t unwatched = dead ? std::min(idle, nanoseconds() - trusted_at_) : 0;
  // Ranks that wrote to the same bytes in no order may have spoilt a sample.
  Witness(log).forget_changed_samples(file.real(), nanoseconds() - unwatched + kJustDied);
  drain_witnessed(file, log, unwatched);
  if (file.counters()[kBytesDrained] != before) trusted_at_ = nanoseconds();  // Working is not stalling.
}

void BurstWatch::finish() {
  look(true);
  // What is left is in doubt, or its descriptor never came, as when an earlier agent died with it.
  FileTable files(pool_, false);
  const auto left = [&](const FileLog& log) { return log.entry().job == pool_.job() && !Witness(log).failed(); };
  DeadBursts(pool_, files, DeadBursts::Role::kAgent, left).finish_and_tell();
}

}  // namespace pmembb
