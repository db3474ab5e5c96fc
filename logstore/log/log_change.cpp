// The part of FileLog that moves a log between its states, and frees its records.

#include "logstore/log/log_change.hpp"

#include "logstore/log/invariants.hpp"
#include "logstore/log/membership.hpp"
#include "logstore/log/roster.hpp"
#include "logstore/pool/zones.hpp"

namespace pmembb {

FileLog::Change::Change(FileLog& log) : log_(log), lock_(log.lock()) {
  if (!log.exists()) return;
  Word& version = log.entry().polled.version;
  const bool interrupted = version % 2 != 0;
  version = version | 1;
  if (interrupted) log.flush_segment_table();
  // After a reboot, the version says nothing.
  if (interrupted || stored_state(log.entry()) == LogState::kFreeing) log.free_records();
}

FileLog::Change::~Change() {  // NOLINT(bugprone-exception-escape): only a test build looks at the locks here.
  if (std::uncaught_exceptions() != exceptions_) return;
  if constexpr (kTestBuild) {
    if (const int number = broken_invariant(log_); number != 0) invariant_broken(number);
  }
  if (log_.exists()) log_.entry().polled.version.add(1);
}

// Each move is one store, and is persistent before anything that relies on it.
void FileLog::apply(LogEvent event, uint64_t joint_drain) {
  const LogState from = state();
  const std::optional<LogState> to = next_state(from, event);
  if (!to) throw Error(Cause::kIo, "the log of {} is {}, and cannot take this step", quote(path()), name_of(from));
  FileEntry& entry = this->entry();
  if (event == LogEvent::kFreeze || event == LogEvent::kThaw) {
    return set_joint_flag(FileEntry::kFrozen, event == LogEvent::kFreeze);
  }
  if (to == LogState::kGone) {
    if (!holds_bursts()) Roster(*this).release();
    entry.polled.token = 0;
    entry.token = 0;
  } else if (to == LogState::kLeaving || to == LogState::kSetAside) {
    entry.standing = static_cast<uint64_t>(to == LogState::kLeaving ? Standing::kLeaving : Standing::kSetAside);
  } else {
    const Phase phase = to == LogState::kFreeing     ? Phase::kFreeing
                        : to == LogState::kPrepared  ? Phase::kPrepared
                        : to == LogState::kCommitted ? Phase::kCommitted
                                                     : Phase::kOpen;
    // Readers wait from before a log is undecided until after it is decided.
    if (is_undecided(*to)) entry.polled.epoch = entry.polled.epoch | 1;
    entry.phase = (is_undecided(*to) ? joint_drain : 0) << kPhaseBits | static_cast<uint64_t>(phase);
    if (event == LogEvent::kReinstate) entry.standing = static_cast<uint64_t>(Standing::kLive);
  }
  if (!is_undecided(*to) && to != LogState::kLeaving && to != LogState::kGone)
    entry.polled.epoch = round_up(entry.polled.epoch, 2);
  if (!live() || event == LogEvent::kReinstate) pool_->state().files_version.add(1);
  pool_->medium().persist(entry.token);
}

// Makes readers drop what they know of the log. It comes before any segment is reused.
void FileLog::begin_epoch() {
  entry().polled.epoch = round_up(entry().polled.epoch + 1, 2) + (is_undecided(stored_state(entry())) ? 1 : 0);
}

// Frees whatever the log's state allows. It can be repeated after a failure at any point.
void FileLog::free_records() {
  const LogState state = stored_state(entry());
  pool_->medium().persist(entry().token);  // The state, if storing it was the last thing that someone did.
  begin_epoch();
  if (state == LogState::kCommitted && is_member()) Membership(*this).set_shares({});
  std::vector<uint32_t> released;
  Extent changed = kNowhere;
  for (Segment& segment : segments()) {
    const FileOffset limit = freeable_below(entry(), segment.entry());
    if (limit == kEndOfLog) {
      segment.seal();  // Waits for a record that is being added.
      segment.release_unflushed();
      released.push_back(segment.index());
    } else if (limit > segment.entry().freed_below) {
      segment.entry().freed_below = limit;
    } else {
      continue;
    }
    changed |= {segment.index(), segment.index() + 1};
  }
  flush_entries(changed);
  pool_->medium().fence();  // The segments before a state that no longer frees them.
  if (stored_state(entry()) == LogState::kFreeing) apply(LogEvent::kEndFreeing);
  update_bounds();
  narrow_zones(*pool_, released);
  if (!holds_bursts()) pool_->state().local_changes.add(1);
}

// A process may have released a segment and died before flushing its entry, which no longer shows whose it was.
void FileLog::flush_segment_table() const { flush_entries({0, pool_->geometry().segment_count}); }

void FileLog::flush_entries(const Extent& indexes) const {
  if (!indexes.empty()) pool_->medium().flush(&pool_->segment(indexes.first), indexes.size() * sizeof(SegmentEntry));
}

void FileLog::finish_interrupted_change() { const Change change(*this); }

// Were a newer record to go before an older one, a crash would replay the older over it. So all the new limits are
// persistent before the one word that puts them in force. Returns whether they free anything.
bool FileLog::plan_freeing(const std::function<FileOffset(const Segment&)>& limit_of) {
  bool any = false;
  Extent changed = kNowhere;
  for (Segment& segment : segments()) {
    SegmentEntry& entry = segment.entry();
    const FileOffset limit = limit_of(segment);
    const FileOffset next = limit <= entry.freed_below ? entry.freed_below : limit < entry.end ? limit : kEndOfLog;
    any = any || next != entry.freed_below;
    if (next == entry.freed_below && next == entry.next_freed_below) continue;
    entry.next_freed_below = next;
    changed |= {segment.index(), segment.index() + 1};
  }
  flush_entries(changed);
  pool_->medium().fence();
  return any;
}

void FileLog::free_below(const std::function<FileOffset(const Segment&)>& limit_of) {
  if (!live() || !plan_freeing(limit_of)) return;  // A new epoch would make every reader start again.
  apply(LogEvent::kBeginFreeing);
  free_records();
}

void FileLog::free_written() {
  const Change change(*this);
  free_below(
      [](const Segment& segment) { return segment.state().sealed() ? segment.entry().written_below : FileOffset{0}; });
}

void FileLog::free_overwritten(const std::set<uint32_t>& segments) {
  const Change change(*this);
  free_below([&](const Segment& segment) { return segments.contains(segment.index()) ? kEndOfLog : 0; });
}

uint64_t FileLog::freeze() {
  const Change change(*this);
  if (!live()) return 0;
  const uint64_t cut = seal_segments();
  apply(LogEvent::kFreeze);
  return cut;
}

void FileLog::prepare(uint64_t joint_drain, uint64_t cut, FileOffset end) {
  const Change change(*this);
  if (!change) return;
  if (state() == LogState::kOpen) {
    seal_segments();
    apply(LogEvent::kFreeze);
  }
  plan_freeing([&](const Segment& segment) { return segment.entry().generation <= cut ? end : 0; });
  apply(LogEvent::kPrepare, joint_drain);
}

void FileLog::take_step(LogEvent event) {
  const Change change(*this);
  if (!change) return;
  apply(event, joint_drain_of(entry()));
  if (event == LogEvent::kCommit || event == LogEvent::kLeave) free_records();
}

bool FileLog::leave_if_unused() {
  const Change change(*this);
  if (state() != LogState::kOpen || exposed() || entry().polled.writers != 0 || !segments().empty() || is_member() ||
      !Roster(*this).empty())
    return false;
  apply(LogEvent::kLeave);
  return true;
}

void FileLog::admit(Segment segment) {
  const Change change(*this);
  if (!live()) throw Error(Cause::kIo, "the log of {} has gone", quote(path()));
  segment.summarize(true);
  {
    const std::lock_guard lock(pool_->file());
    update_zones(*pool_, segment.index());
    pool_->state().last_generation.raise(segment.entry().generation);  // Later segments must lie past any cut.
  }
  segment.entry().token = token_;
  pool_->medium().persist(segment.entry());
  update_bounds();
}

void FileLog::note_repair(Segment segment) {
  const Change change(*this);
  begin_epoch();
  segment.summarize(true);
  segment.entry().verdict = static_cast<uint64_t>(Verdict::kSound);
  narrow_zones(*pool_, std::array{segment.index()});
  update_bounds();
  pool_->state().local_changes.add(1);
}

void FileLog::drop_parity(std::span<const uint32_t> segments) {
  const Change change(*this);
  begin_epoch();
  for (Segment& segment : this->segments()) {
    if (segment.entry().holds_parity() && std::ranges::count(segments, segment.index()) != 0) segment.release();
  }
  pool_->medium().fence();
}

void FileLog::set_aside_despite_holder() { apply(LogEvent::kSetAside); }

void FileLog::recover() {
  const PoolLocks::Held lock = this->lock();
  if (!exists()) return;
  FileEntry& entry = this->entry();
  if (entry.polled.version % 2 != 0) flush_segment_table();
  entry.polled.version = entry.polled.version | 1;
  for (Segment& segment : segments()) {
    segment.state().sealed() ? segment.summarize(false) : segment.seal();
    segment.entry().written_below = 0;
    segment.entry().verdict = static_cast<uint64_t>(Verdict::kUnchecked);
    const bool empty = segment.records() == 0 && segment.entry().durable == 0 && !segment.entry().holds_parity();
    if (empty && segment.entry().intact()) segment.release();
  }
  free_records();
  entry.polled.writers = 0;
  entry.joint_flags = 0;
  entry.drain_wanted = 0;
  entry.background_requests = 0;
  entry.next_write_behind = 0;
  entry.closed_at = 0;
  entry.recovered_by = pool_->job();
  entry.polled.version.add(1);
}

}  // namespace pmembb
