#include "logstore/file/buffered_file.hpp"

#include <filesystem>

namespace pmembb {

BufferedFile::OwnChange::OwnChange(BufferedFile& file, const std::optional<FileLog>& log) : file_(file), log_(log) {
  if (!log_) return;
  log_->entry().own_changes.add(1);
  announce();
}

void BufferedFile::OwnChange::renew() {
  if (log_ && log_->exists() && nanoseconds(CLOCK_REALTIME) - log_->entry().own_change_began > kSecond) announce();
}

// Persistent before the change itself. Even if this log has nothing durable, other nodes' logs rely on it.
void BufferedFile::OwnChange::announce() {
  log_->entry().own_change_began = nanoseconds(CLOCK_REALTIME);
  file_.pool().medium().persist(log_->entry().own_changes);
}

BufferedFile::OwnChange::~OwnChange() {
  try {
    // A log that was made meanwhile saw the file in the middle of this change.
    const auto log = log_ && log_->exists() ? log_ : file_.log();
    if (!log) return;
    FileEntry& entry = log->entry();
    file_.write_back(false);
    file_.record_modified(*log);
    if (log_ && log_->exists() && entry.own_changes != 0) entry.own_changes.add(-1);
    file_.pool().medium().persist(entry.own_changes);
  } catch (const Error&) {
    return;  // The change stays on record as under way, which is the truth.
  }
}

// A file's time may go back, but a time that another process has recorded meanwhile is not replaced by an earlier one.
void BufferedFile::record_modified(const FileLog& log) const {
  Word& recorded = log.entry().modified;
  const uint64_t before = recorded;
  const uint64_t modified = real_->status().modified;
  if (!recorded.replace(before, modified)) recorded.raise(modified);
}

void BufferedFile::count_handles(int change) {
  const std::lock_guard lock(mutex_);
  pool_.locks().set_open(real_->id().inode, handles_ + change != 0);
  handles_ += change;
  opened_by_program_ = true;
}

bool BufferedFile::abandoned() const {
  return !has_handles() && !real_->opened_nameless() && real_->status().deleted && !open_on_node();
}

bool BufferedFile::mark(const FileLog& log) {
  if (!Marks::add(*real_, Mark::of(log), pool_.file().path())) return false;
  log.entry().real_file_unsynced = 1;  // A log whose mark is lost is taken for that of a replaced file.
  log.entry().marked = 1;
  const OwnChange observe(*this, std::nullopt);
  return true;
}

std::optional<FileLog> BufferedFile::begin_writing(DrainMode mode) {
  pool_.expect_deferred_logs();
  std::optional<FileLog> log;
  do {
    log = this->log();
    if (!log) log = FileLog::find_or_create(pool_, real_->id(), real_->path(), real_->status().modified);
    if (!log) return std::nullopt;
  } while (!log->add_writers(1));

  FileEntry& entry = log->entry();
  entry.mode = static_cast<uint64_t>(mode);
  entry.independent = 0;
  bool marked = false;
  const auto failure = failure_of([&] {
    log->register_user();
    marked = entry.marked != 0 || mark(*log);
  });
  if (!marked) {
    log->add_writers(-1);
    remove_if_unused(*log);
    if (failure) throw Error(*failure);
    return std::nullopt;
  }
  pool_.state().local_changes.add(1);
  return log;
}

void BufferedFile::note_unsynced() {
  if (!unsynced_) unsynced_ = true;
  if (!unpublished_) unpublished_ = true;
}

void BufferedFile::persist() {
  if (!pool_.medium().persistent()) return;
  auto log = this->log();
  const bool marked_lately = log && log->entry().real_file_unsynced != 0;
  if (unsynced_.exchange(false) || marked_lately) {
    try {
      write_back(true);
    } catch (const Error&) {
      unsynced_ = true;
      throw;
    }
    if (marked_lately) log->entry().real_file_unsynced = 0;
  }
  if (log) log->persist();
  if (auto bursts = burst_log(); bursts && failure()) bursts->persist();
}

void BufferedFile::secure_drained(bool synced) { write_back(synced || pool_.medium().persistent()); }

void BufferedFile::secure_bursts() {
  // After a failed sync or close, though, the log has been made persistent.
  if (const auto log = burst_log(); log && log->entry().has_durable_records != 0) write_back(true);
  note_unsynced();
  publish();
}

void BufferedFile::publish() {
  if (!real_->cached_by_node()) return;
  const std::lock_guard lock(write_back_mutex_);  // Another thread may be in the middle of it.
  if (!unpublished_.exchange(false)) return;
  const auto failure = failure_of([&] { write_back(false); });
  pool_.state().local_changes.add(1);
  if (!failure) return;
  unpublished_ = true;
  throw Error(*failure);
}

void BufferedFile::write_back(bool synced) {
  const std::lock_guard writing_back(write_back_mutex_);
  const auto failure = failure_of([&] { synced ? real_->sync() : real_->flush(); });
  if (!failure) return;
  ++write_back_failures_;
  note_lost_write(*failure);
  throw Error(*failure);
}

void BufferedFile::note_lost_write(const Error& failure) {
  const std::lock_guard lock(mutex_);
  lost_write_ = failure;
}

std::optional<Error> BufferedFile::take_lost_write() {
  const std::lock_guard lock(mutex_);
  return std::exchange(lost_write_, std::nullopt);
}

bool BufferedFile::has_lost_write() const {
  const std::lock_guard lock(mutex_);
  return lost_write_.has_value();
}

void BufferedFile::remove_if_unused(FileLog log) {
  if (log.leave_if_unused()) finish_leaving(log);
}

void BufferedFile::discard(FileLog log) {
  log.take_step(LogEvent::kLeave);
  finish_leaving(log);
}

void BufferedFile::finish_leaving(FileLog log) {
  const uint64_t modified = log.entry().modified;
  const bool has_mark = !log.holds_bursts();
  if (log.state() != LogState::kLeaving) return;
  if (has_mark) {
    if (modified == real_->status().modified) Marks::add_departure_note(*real_, pool_.id(), modified);
    Marks::remove(*real_, Mark::of(log));
  }
  log.take_step(LogEvent::kRemove);
}

void BufferedFile::set_failure(const std::optional<Error>& failure) {
  const std::lock_guard lock(mutex_);
  failure_ = failure;
}

std::optional<Error> BufferedFile::failure() const {
  const std::lock_guard lock(mutex_);
  return failure_;
}

Error BufferedFile::drain_error(const Error& error) const {
  const std::filesystem::path pool = pool_.file().path();
  const std::string place = pool_.file().in_directory() ? pool.parent_path() : pool;
  const std::string option = pool_.state().ready == 0 ? "" : fmt::format(" --path {}", quote(place));
  return Error(error.cause(), "{}. The data is safe in the log; to finish, run on the job's nodes: pmembb drain{} {}",
               error.what(), option, quote(real_->path()))
      .worth_telling();
}

}  // namespace pmembb
