#include "fcoll/background_drain.hpp"

#include "fcoll/drain_behind.hpp"
#include "fcoll/mending.hpp"
#include "fcoll/outside_change.hpp"
#include "logstore/drain/node_drain.hpp"
#include "logstore/drain/pace.hpp"

namespace pmembb {
namespace {

// How soon a drain that has given way tries again.
constexpr uint64_t kRetry = kSecond / 50;
// A node's own long drain stops this often to free what it has written, and to let other files have their turn.
constexpr uint64_t kTurn = kSecond;
// Enough for large writes.
constexpr uint64_t kBatch = 16 * kMiB;

uint64_t requests_for(const FileLog& log) { return log.live() ? log.entry().background_requests : uint64_t{0}; }

}  // namespace

BackgroundDrain::~BackgroundDrain() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  worker_.join();
}

// Unless the pool is filling up, a burst is left alone for a pause's length. Draining beside it would only slow it
// down, and make its close wait for the file system.
void BackgroundDrain::start(const std::shared_ptr<BufferedFile>& file, const FileLog& log, const Order& order) {
  const bool urgent = order.goal == Goal::kFinish || is_pressing(log);
  const std::lock_guard lock(mutex_);
  const auto [place, added] = tasks_.try_emplace(log.token(), Task{file, log});
  Task& task = place->second;
  task.order = {std::max(task.order.goal, order.goal), order.rate, order.hints};
  task.number = ++orders_;
  if (urgent || added) {
    task.due = nanoseconds() + (urgent ? 0 : kWritersPause);
    worker_.wake();
  }
  worker_.start("pmembb-drain", [this] { run(); });
}

void BackgroundDrain::set_rate(const FileLog& log, uint64_t rate) {
  const std::lock_guard lock(mutex_);
  const auto place = tasks_.find(log.token());
  if (place == tasks_.end()) return;
  place->second.order.rate = rate;
  place->second.number = ++orders_;
}

void BackgroundDrain::run() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    const auto next = std::ranges::min_element(tasks_, {}, [](const auto& item) { return item.second.due; });
    const uint64_t now = nanoseconds();
    if (next == tasks_.end() || next->second.due > now) {
      worker_.sleep(lock, next == tasks_.end() ? Worker::kForever : next->second.due - now);
      continue;
    }
    Task task = next->second;
    lock.unlock();
    const bool done = attempt(task);
    lock.lock();
    if (next->second.number != task.number) continue;
    next->second = task;
    if (done) tasks_.erase(next);
  }
}

bool BackgroundDrain::attempt(Task& task) {
  bool done = true;
  const auto failure = failure_of([&] {
    const uint64_t requests = requests_for(task.log);
    if (requests == 0 || !holders_.pool().job_alive(holders_.pool().job())) return;
    if (task.file->failure() && task.order.goal == Goal::kKeepUp) return;
    done = serve(task);
    if (!done) return;
    task.file->set_failure(std::nullopt);
    // A rank that has asked meanwhile may have sent no order, since it saw that this task was there.
    done = !task.log.live() || task.log.entry().background_requests.replace(requests, 0);
    task.order.goal = Goal::kKeepUp;
  });
  if (!failure) return done;
  if (repair_after(*failure, holders_, *task.file)) return false;
  // A drain that merely runs ahead of a sync leaves the report to it. The end of a job is no failure of its drain.
  Error error = task.file->drain_error(*failure);
  failure_of([&] {
    if (task.order.goal == Goal::kFinish && holders_.pool().job_alive(holders_.pool().job())) error.tell();
  });
  task.file->set_failure(error);
  holders_.pool().state().background_failures.add(1);
  return true;
}

bool BackgroundDrain::serve(Task& task) {
  const FileLog& log = task.log;
  const uint64_t now = nanoseconds();
  if (const uint64_t progress = log.progress(); std::exchange(task.progress, progress) != progress) task.since = now;
  const bool everything = task.order.goal == Goal::kFinish || now - task.since >= kWritersPause;
  task.due = now + kWritersPause;
  if (!everything && write_behind_backlog(log) < kBatch && !is_pressing(log)) return false;

  auto lock = DrainLock::take_unless_wanted(log);
  if (!lock) {
    task.due = now + kRetry;
    return false;
  }
  if (requests_for(log) == 0 || (log.segments().empty() && !log.needs_joint_drain())) return true;
  if (const uint64_t earliest = earliest_drain_behind(*task.file, log); now < earliest) {
    // The wait is used for checking the log. The drain reports any damage.
    FileLog(log).verify(UINT64_MAX, {}, false, [&] { return nanoseconds() < earliest && !must_give_way(log); });
    task.due = earliest;
    return false;
  }
  if (!log.is_member() && task.file->abandoned()) {
    task.file->discard(log);
    return true;
  }
  if (const uint64_t modified = log.entry().polled.writers == 0 ? task.file->real().status().modified : 0;
      modified != 0 && !explains_time(log.entry(), modified) && !std::exchange(task.has_looked, true)) {
    lock.reset();
    respect_posix_changes(holders_, holders_.channel(), *task.file);
    task.due = now;
    return false;
  }
  task.has_looked = false;
  const bool finished = drain(task, std::move(*lock), everything);
  if (task.log.exists()) postpone_write_behind(task.log);
  if (everything && !finished) task.due = nanoseconds() + kRetry;
  return everything && finished;
}

bool BackgroundDrain::drain(Task& task, DrainLock lock, bool everything) {
  BufferedFile& file = *task.file;
  FileLog& log = task.log;
  const auto rate = [&] { return rate_of(task, everything); };
  const auto is_only_log = [&] { return !log.has_company() && holders_.of(holders_.channel(), file).size() <= 1; };
  const bool alone = !log.needs_joint_drain() && is_only_log();
  // While the program is writing, each node writes what makes long writes by itself.
  if (alone || (!everything && !log.needs_joint_drain())) {
    const auto proceed = [&, start = nanoseconds()](const Extent& next) {
      return nanoseconds() - start < kTurn && await_rate(log.pool(), next.size(), rate);
    };
    const uint64_t paced = block_size_for(task.order.rate);
    const bool finished = write_node_log(
        file, log,
        {.dense_only = !everything, .block_size = paced != 0 ? paced : kDefaultBlockSize, .proceed = proceed});
    // Looking at the other logs takes many messages, and is worth it only for the space.
    const auto overlaps = [&] {
      const Geometry& geometry = log.pool().geometry();
      return log.segments().size() < geometry.segment_count / 4 || holders_.overlap(holders_.channel(), file, log);
    };
    if (alone ? free_drained_records(file, log) : free_drained_records(file, log, overlaps)) {
      file.remove_if_unused(log);
    } else if (alone && finished) {
      return is_only_log();  // The other mark is another job's, or else a node has just begun a log.
    }
    if (alone || !rate() || log.unwritten_bytes() < std::min(kBatch, log.pool().geometry().size / 4)) return finished;
  }
  {
    const DrainLock released = std::move(lock);
  }
  return drain_behind(holders_, file, task.order.hints, !everything, rate);
}

std::optional<uint64_t> BackgroundDrain::rate_of(const Task& task, bool everything) {
  const FileLog& log = task.log;
  // Without a goal to finish, the program's next write ends the pause.
  const bool resumed = everything && task.order.goal == Goal::kKeepUp && log.progress() != log.entry().intake;
  if (resumed || requests_for(log) == 0 || must_give_way(log)) return std::nullopt;
  const std::lock_guard lock(mutex_);
  return stopping_ ? std::nullopt : std::optional(tasks_.at(log.token()).order.rate);
}

}  // namespace pmembb
