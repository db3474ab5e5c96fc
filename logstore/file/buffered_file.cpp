#include "logstore/file/buffered_file.hpp"

#include <filesystem>

#include "base/host.hpp"
#include "logstore/file/deferred_witness.hpp"
#include "logstore/log/membership.hpp"
#include "logstore/log/roster.hpp"

namespace pmembb {

BufferedFile::OwnChange::OwnChange(BufferedFile& file, const std::optional<FileLog>& log, Known known)
    : file_(file), log_(log), known_(known) {
  if (!log_) return;
  log_->entry().own_changes.add(1);
  announce();
}

void BufferedFile::OwnChange::renew() {
  if (log_ && log_->exists() && nanoseconds(CLOCK_REALTIME) - log_->entry().own_change_began > kSecond) announce();
}

// Persistent before the change itself. Even if this log has nothing durable, other nodes' logs rely on it.
void BufferedFile::OwnChange::announce() {
  const uint64_t now = log_->entry().own_change_began = nanoseconds(CLOCK_REALTIME);
  file_.pool().medium().persist(log_->entry().own_changes);
  if (known_ == Known::kToAll || file_.real().writers() == RealFile::Writers::kThisNode || !log_->enrolled()) return;
  DeferredWitnessEntry* witness = DeferredWitness(*log_).entry();
  if (witness == nullptr || now - witness->noted_at < kLongestOwnChange / 4) return;
  witness->noted_at = now;
  // Without it, a drain may need all the nodes.
  failure_of([&] { Marks::renew_note(file_.real(), Marks::Activity::kOfOneNode); });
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
// Nor is any by what a reader sees, which may be out of date.
void BufferedFile::record_modified(const FileLog& log) const {
  Word& recorded = log.entry().modified;
  const uint64_t before = recorded;
  const RealFile::Status status = real_->status();
  if (!real_->writable() || !recorded.replace(before, status.modified)) recorded.raise(status.modified);
  if (DeferredWitnessEntry* witness = DeferredWitness(log).entry()) witness->size = status.size;
}

void BufferedFile::count_handles(int change) {
  const std::lock_guard lock(mutex_);
  pool_.locks().set_open(real_->id().inode, handles_ + change != 0);
  handles_ += change;
}

bool BufferedFile::abandoned() const {
  return !has_handles() && !real_->opened_nameless() && real_->status().deleted && !open_on_node();
}

bool BufferedFile::mark(const FileLog& log, std::string_view company) {
  log.begin_enrolment(std::nullopt);
  if (!Marks::add(*real_, log.address(), fmt::format("{}:{}{}", host_name(), pool_.file().path(), company)))
    return false;
  log.entry().real_file_unsynced = 1;  // A log whose mark is lost is taken for that of a replaced file.
  observe(log);
  log.confirm_enrolment();
  return true;
}

void BufferedFile::observe(const FileLog& log) {
  if (unsynced_) write_back(false);
  record_modified(log);
  pool_.medium().persist(log.entry().modified);
}

std::optional<FileLog> BufferedFile::log_of_this_job() const {
  const auto found = log();
  return found && (opened_by_program_ || found->entry().job == pool_.job()) ? found : std::nullopt;
}

std::optional<FileLog> BufferedFile::take_log() {
  pool_.expect_deferred_logs();
  std::optional<FileLog> log;
  do {
    log = this->log();
    if (!log) log = FileLog::find_or_create(pool_, real_->id(), real_->path(), 0);
  } while (log && !log->add_writers(1));
  if (log) DeferredWitness(*log).begin(*real_);
  return log;
}

std::optional<FileLog> BufferedFile::begin_writing(DrainMode mode, const std::function<void(const FileLog&)>& enrol) {
  std::optional<FileLog> log = take_log();
  if (!log) return std::nullopt;
  log->entry().mode = static_cast<uint64_t>(mode);
  log->entry().independent = 0;
  if (DeferredWitnessEntry* witness = DeferredWitness(*log).entry()) witness->ended_cleanly = 0;
  const auto failure = failure_of([&] {
    log->register_user();
    // One rank does it for the node.
    for (; log->live() && !log->enrolled(); Pool::pause()) {
      const auto lock = DrainLock::try_take(*log, false);
      if (!lock) continue;
      if (!log->live() || log->enrolled()) break;
      log->is_member() ? settle_membership(*log) : enrol ? enrol(*log) : void(mark(*log));
      break;
    }
  });
  if (!failure && !log->live()) return begin_writing(mode, enrol);
  if (failure || !log->enrolled()) {
    log->add_writers(-1);
    remove_if_unused(*log);
    if (failure) throw Error(*failure);
    return std::nullopt;
  }
  // By each writer, since the one that has enrolled the log may not have got as far.
  if (log->entry().intake == 0) pool_.state().local_enrolments.add(1);
  pool_.state().local_changes.add(1);
  return log;
}

void BufferedFile::settle_membership(const FileLog& log) {
  const CharterTerms terms = Membership(log).read().terms;
  const Marks marks = Marks::fresh(*real_);
  const CharterMark* mark = marks.charter(terms.lineage);
  if (mark == nullptr || mark->version != terms.version) return discard(log, Notice::kNote);
  log.entry().real_file_unsynced = 1;  // Nobody may have synced the mark.
  log.confirm_enrolment();
}

void BufferedFile::note_unsynced() {
  if (!unsynced_) unsynced_ = true;
  if (!unpublished_) unpublished_ = true;
}

void BufferedFile::persist() {
  auto log = pool_.medium().persistent() || pool_.knows_of_deferred_logs() ? this->log() : std::nullopt;
  if (!needs_syncs(log)) return;
  const bool unsynced = unsynced_.exchange(false);
  try {
    if (!(log && persist_mark(*log)) && unsynced) write_back(true);
  } catch (const Error&) {
    if (unsynced) unsynced_ = true;
    throw;
  }
  if (log) log->persist();
  if (auto bursts = burst_log(); bursts && failure()) bursts->persist();
}

bool BufferedFile::persist_mark(const FileLog& log) {
  if (!needs_syncs(log) || log.entry().real_file_unsynced == 0) return false;
  write_back(true);
  log.entry().real_file_unsynced = 0;
  return true;
}

void BufferedFile::secure_drained(bool synced) {
  // Once the records have gone, a write that fails late could not be tried again.
  write_back(synced || pool_.medium().persistent() || real_->file_system().late_errors);
}

void BufferedFile::secure_bursts() {
  // After a failed sync or close, though, the log has been made persistent.
  if (const auto log = burst_log(); log && log->entry().has_durable_records != 0) write_back(true);
  note_unsynced();
  publish();
}

void BufferedFile::publish() {
  real_->drop_bypassed_pages();  // Other nodes may have written this one's bytes for it.
  if (!real_->file_system().cached_by_node()) return;
  const std::lock_guard lock(write_back_mutex_);  // Another thread may be in the middle of it.
  if (!unpublished_.exchange(false)) return;
  const auto failure = failure_of([&] { write_back(false); });
  pool_.state().local_changes.add(1);
  if (!failure) return;
  unpublished_ = true;
  throw Error(*failure);
}

void BufferedFile::write_back(bool synced) {
  real_->drop_bypassed_pages();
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

void BufferedFile::remove_if_unused(FileLog log, Notice notice) {
  if (log.leave_if_unused()) finish_leaving(log, notice);
}

void BufferedFile::discard(FileLog log, Notice notice) {
  log.take_step(LogEvent::kLeave);
  finish_leaving(log, notice);
}

void BufferedFile::mark_followers(const FileLog& home) {
  const std::vector<Follower> followers = Roster(home).followers();
  if (followers.empty()) return;
  // Without its own mark the home leads nobody to them, as after 'pmembb discard' on another node.
  const Marks marks = Marks::fresh(*real_);
  if (!marks.has(home.address())) return;
  for (const Follower& follower : followers) {
    if (marks.has_left(follower.address) || Marks::add(*real_, follower.address, std::string(follower.host_name())))
      continue;
    if (const int reason = errno; !real_->status().deleted) throw Error::system("cannot mark", real_->path(), reason);
  }
  if (pool_.medium().persistent() && !real_->status().deleted) write_back(true);
}

void BufferedFile::finish_leaving(FileLog log, Notice notice) {
  const uint64_t modified = log.entry().modified;
  const bool has_mark = !log.holds_bursts();
  const bool follows = log.home().has_value();
  if (log.state() != LogState::kLeaving || (follows && notice == Notice::kLater)) return;
  const bool struck_off = follows && notice == Notice::kRequest && tell_home_ && tell_home_(*this, log);
  if (has_mark && !struck_off) {
    mark_followers(log);
    if (modified == real_->status().modified) Marks::add_departure_note(*real_, pool_.id(), modified);
    if (follows) Marks::add_farewell(*real_, log);
    if (!log.is_member()) Marks::remove(*real_, log.address());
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
