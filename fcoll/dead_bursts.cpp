#include "fcoll/dead_bursts.hpp"

#include <poll.h>

#include "logstore/drain/burst_drain.hpp"
#include "logstore/file/marks.hpp"
#include "logstore/file/witness.hpp"

namespace pmembb {
namespace {

// A process that makes no progress for this long may have been stopped, and the world may have moved on without it.
constexpr uint64_t kStall = 2 * kSecond;
// How often a drain of many small pieces looks at the file again.
constexpr uint64_t kCheckInterval = kSecond / 1000;

// Changes whenever anyone on the node drains a burst.
uint64_t drain_activity(Pool& pool) {
  uint64_t digest = 0;
  for (const FileLog& log : FileLog::all(pool)) digest += log.holds_bursts() ? Witness(log).announced_at() : 0;
  return digest;
}

// Waits for as long as the dead job's agent, or whoever else has the log, keeps working. Nothing if that has finished
// the log, or has stalled with its lock.
std::optional<DrainLock> await_turn(const FileLog& log) {
  Pool& pool = log.pool();
  uint64_t activity = drain_activity(pool);
  for (uint64_t since = nanoseconds(); log.exists(); pool.pause()) {
    if (const uint64_t latest = drain_activity(pool); std::exchange(activity, latest) != latest) since = nanoseconds();
    const bool stalled = nanoseconds() - since > kStall;
    const uint64_t job = log.entry().job;
    if (!stalled && !pool.is_agent_of(job) && pool.job_alive(agent_of(job))) continue;
    if (auto lock = DrainLock::try_take(log, false); lock || stalled) return lock;
  }
  return std::nullopt;
}

bool stderr_has_a_reader() {
  pollfd stream{STDERR_FILENO, POLLOUT};
  return poll(&stream, 1, 0) >= 0 && (stream.revents & (POLLERR | POLLHUP | POLLNVAL)) == 0;
}

void tell_dropped(const FileLog& log, std::string_view why) {
  warn(fmt::format("dropped {} that a dead job had written to {} without syncing, because {}",
                   format_bytes(log.unwritten_bytes()), quote(log.path()), why));
}

}  // namespace

bool drain_witnessed(BufferedFile& file, FileLog log, uint64_t unwatched) {
  uint64_t trusted_at = nanoseconds() - unwatched;
  const Witness witness(log);
  uint64_t checked_at = 0;
  const auto still_ours = [&](const Extent&) {
    const uint64_t now = nanoseconds();
    if (now - checked_at < kCheckInterval) return true;
    const bool stalled = now - std::exchange(trusted_at, now) > kStall;
    checked_at = now;
    return log.live() && (stalled ? witness.proves_unchanged(file.real()) : witness.recognises(file.real()));
  };
  return drain_bursts(file, log, still_ours);
}

DeadBursts::DeadBursts(Pool& pool, FileTable& files, Role role, const std::function<bool(const FileLog&)>& wanted)
    : files_(files), role_(role) {
  for (const FileLog& log : FileLog::all(pool)) {
    if (log.holds_bursts() && (!wanted || wanted(log)) && !log.in_use_by_running_job()) judge(log);
  }
}

void DeadBursts::judge(FileLog log) {
  if (role_ == Role::kBystander && log.pool().job_alive(agent_of(log.entry().job))) return;
  Judged judged{log, role_ == Role::kBystander ? DrainLock::try_take(log, false) : await_turn(log)};
  if (!log.exists() || log.in_use_by_running_job()) return;
  if (!judged.lock) {
    if (role_ == Role::kBystander || !log.live()) return;
    // If its holder ever wakes, it finds that the log no longer counts, and frees it.
    tell_dropped(log, "the process that was draining it has stalled");
    return log.set_aside_despite_holder();
  }
  judged.failure = failure_of([&] {
    log.recover();
    if (!log.live() || log.segments().empty()) return;
    judged.file = files_.add(log, log.path());
    if (judged.file) judged.file->real().revalidate();
    judged.unchanged = judged.file && Witness(log).proves_unchanged(judged.file->real());
    judged.untouched = judged.unchanged && Witness(log).proves_unchanged(judged.file->real(), false);
  });
  logs_.push_back(std::move(judged));
}

std::array<uint64_t, 2> DeadBursts::opinion() const {
  std::array<uint64_t, 2> words{};
  for (const Judged& judged : logs_) {
    const uint64_t job = judged.log.entry().job;
    words = {std::max(words[0], job), std::max(words[1], ~job)};
  }
  return words;
}

// If several jobs have left bursts, what looks like a touch may be a later one's write, whose burst is about to land.
void DeadBursts::agree(const std::array<uint64_t, 2>& greatest) {
  if (greatest[0] == ~greatest[1]) return;
  for (Judged& judged : logs_) judged.unchanged = judged.untouched;
}

void DeadBursts::finish(Judged& judged) const {
  FileLog& log = judged.log;
  // A later job's deferred logs on other nodes must not take this drain for a stranger's change.
  if (judged.untouched) Marks::add_working_note(judged.file->real(), log.pool().id());
  if (judged.unchanged && drain_witnessed(*judged.file, log, 0)) return;
  const std::string_view why = judged.file ? "the file may have been changed by someone else since"
                                           : "the file has been deleted, replaced or moved";
  if (role_ == Role::kOperator && log.live() && Witness(log).failed() && !log.segments().empty()) {
    throw Error(Cause::kFileInUse,
                "the log of {} is not replayed, because {}. 'pmembb discard' drops it, and 'pmembb drain' with --into "
                "applies it to a file of your choice",
                quote(log.path()), why);
  }
  if (log.live() && log.unwritten_bytes() != 0) {
    if (role_ == Role::kAgent && !stderr_has_a_reader()) return;
    tell_dropped(log, why);
  }
  log.take_step(LogEvent::kLeave);
  log.take_step(LogEvent::kRemove);
}

std::vector<DeadBursts::Outcome> DeadBursts::finish() {
  std::vector<Outcome> outcomes;
  for (Judged& judged : std::exchange(logs_, {})) {
    const auto drained = [&] { return judged.file ? judged.file->counters()[kBytesDrained] : 0; };
    Outcome outcome{judged.file ? judged.file->real().path() : judged.log.path(), drained(), judged.failure};
    if (!outcome.failure) outcome.failure = failure_of([&] { finish(judged); });
    outcome.bytes_drained = drained() - outcome.bytes_drained;
    if (outcome.failure || outcome.bytes_drained != 0) outcomes.push_back(std::move(outcome));
    if (judged.file) failure_of([&] { files_.review(judged.file); });  // It only lets go of a descriptor.
  }
  return outcomes;
}

void DeadBursts::finish_and_tell() {
  for (const Outcome& outcome : finish()) {
    if (outcome.failure) warn(outcome.failure->what());
  }
}

}  // namespace pmembb
