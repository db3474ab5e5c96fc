#include "logstore/drain/background_drain.hpp"

#include <bit>

#include "logstore/drain/node_drain.hpp"

namespace pmembb {
namespace {

// Writers that add nothing for this long are taken to be computing.
constexpr uint64_t kPause = kSecond / 5;
// How soon a drain that has given way tries again, and how often a paced one looks up.
constexpr uint64_t kRetry = kSecond / 50;
// A long drain stops this often to free what it has written, and to let other files have their turn.
constexpr uint64_t kTurn = kSecond;

// Enough for large writes.
constexpr uint64_t kBatch = 16 * kMiB;

// Unless the pool is filling up, a burst is left alone for a pause's length. Draining beside it would only slow it
// down, and make its close wait for the file system.
bool pressing(const FileLog& log) { return write_behind_backlog(log) >= log.pool().geometry().size / 4; }

}  // namespace

void BackgroundDrain::start(const std::shared_ptr<BufferedFile>& file, Goal goal, uint64_t rate) {
  const auto log = file->log();
  if (!log) return;
  const bool urgent = goal == Goal::kFinish || pressing(*log);
  const std::lock_guard lock(mutex_);
  if (stopping_) return;
  const auto [place, added] = tasks_.try_emplace(file.get());
  Task& task = place->second;
  task.file = file;
  task.goal = std::max(task.goal, goal);
  task.rate = rate;
  task.request = ++requests_;
  if (urgent || added) {
    task.due = nanoseconds() + (urgent ? 0 : kPause);
    worker_.wake();
  }
  worker_.start("pmembb-drain", [this] { run(); });
}

void BackgroundDrain::set_rate(const BufferedFile& file, uint64_t rate) {
  const std::lock_guard lock(mutex_);
  const auto place = tasks_.find(&file);
  if (place == tasks_.end() || place->second.rate == rate) return;
  place->second.rate = rate;
  place->second.request = ++requests_;
}

void BackgroundDrain::cancel(const BufferedFile& file) {
  const std::lock_guard lock(mutex_);
  tasks_.erase(&file);
}

void BackgroundDrain::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
    tasks_.clear();
  }
  worker_.join();
}

void BackgroundDrain::run() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    const auto next = std::ranges::min_element(tasks_, {}, [](const auto& item) { return item.second.due; });
    const uint64_t now = nanoseconds();
    if (next == tasks_.end()) {
      worker_.sleep(lock);
      continue;
    }
    if (next->second.due > now) {
      worker_.sleep(lock, next->second.due - now);
      continue;
    }
    Task task = next->second;
    lock.unlock();
    bool done = true;
    try {
      done = serve(task);
    } catch (const std::exception&) {
      // A drain that merely runs ahead of a sync leaves the report to it.
      Error error = task.file->drain_error(Error::current());
      if (task.goal == Goal::kFinish) error.tell();
      task.file->set_failure(error);
    }
    lock.lock();
    if (const auto place = tasks_.find(task.file.get());
        place != tasks_.end() && place->second.request == task.request) {
      place->second = task;
      if (done) tasks_.erase(place);
    }
  }
}

bool BackgroundDrain::serve(Task& task) {
  BufferedFile& file = *task.file;
  auto log = file.log();
  if (!log || (file.failure() && task.goal == Goal::kKeepUp)) return true;
  const uint64_t started = nanoseconds();
  if (const uint64_t progress = log->progress(); progress != task.progress) {
    task.progress = progress;
    task.since = started;
  }
  const bool everything = task.goal == Goal::kFinish || started - task.since >= kPause;
  task.due = started + kPause;
  if (!everything && write_behind_backlog(*log) < kBatch && !pressing(*log)) return false;

  const bool wanted = log->entry().drain_wanted != 0 && log->entry().drain_wanted.replace(1, 0);
  const auto lock = wanted ? std::nullopt : DrainLock::try_take(*log, false);
  if (!lock) {
    task.due = started + kRetry;
    return false;
  }
  // A write cannot be made to depend on the file's size, so one that meets a truncation undoes it. Libraries truncate
  // right after they close, and get this long to do so.
  if (const uint64_t quiet_until = log->entry().closed_at + kPause; started < quiet_until && !file.has_handles()) {
    task.due = quiet_until;
    return false;
  }
  if (!log->live() || is_undecided(log->state())) return true;  // Deciding takes MPI.
  if (file.abandoned()) {
    file.discard(*log);
    return true;
  }
  const auto proceed = [&](const Extent& next) {
    // Without a goal to finish, the program's next write ends the pause.
    const bool resumed = everything && task.goal == Goal::kKeepUp && log->progress() != log->entry().intake;
    return !resumed && nanoseconds() - started < kTurn && pace(task, *log, next.size());
  };
  const uint64_t block_size =
      task.rate == 0 ? kDefaultBlockSize : std::clamp(std::bit_floor(task.rate / 8), kPage, kDefaultBlockSize);
  const bool finished =
      write_node_log(file, *log, {.dense_only = !everything, .block_size = block_size, .proceed = proceed});
  if (free_drained_records(file, *log)) file.remove_if_unused(*log);
  if (log->exists()) postpone_write_behind(*log);
  if (everything && !finished) task.due = nanoseconds();
  if (finished) file.set_failure(std::nullopt);
  return everything && finished;
}

// Waits until the node's rate allows `bytes` more. False if the drain should give way.
bool BackgroundDrain::pace(const Task& task, const FileLog& log, uint64_t bytes) {
  Word& clock = log.pool().state().drain_clock;
  std::unique_lock lock(mutex_);
  while (true) {
    const auto current = tasks_.find(task.file.get());
    if (current == tasks_.end() || log.entry().drain_wanted != 0) return false;
    const uint64_t rate = current->second.rate;
    const uint64_t now = nanoseconds();
    const uint64_t allowed = clock;
    if (rate == 0) return true;
    if (allowed > now) {
      worker_.sleep(lock, std::min(allowed - now, kRetry));
    } else if (clock.replace(allowed, std::max(allowed, now - kRetry) + bytes * kSecond / rate)) {
      return true;
    }
  }
}

}  // namespace pmembb
