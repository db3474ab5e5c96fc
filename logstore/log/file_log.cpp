#include "logstore/log/file_log.hpp"

#include <cstring>

#include "base/host.hpp"

namespace pmembb {

// Holds the pool's lock, and keeps the log's version odd, so that readers on any node discard what they see meanwhile.
class FileLog::Change {
 public:
  explicit Change(const FileLog& log) : lock_(log.pool().file()), polled_(log.exists() ? &log.entry().polled : nullptr) {
    if (polled_ == nullptr) return;
    if (polled_->version % 2 != 0) log.update_bounds();  // A process has died in the middle of a change.
    polled_->version = polled_->version | 1;
  }
  ~Change() {
    if (polled_ != nullptr) polled_->version.add(1);
  }

  // False if the log has gone.
  explicit operator bool() const { return polled_ != nullptr; }

 private:
  std::lock_guard<PoolFile> lock_;
  FileEntry::Polled* polled_;
};

std::vector<FileLog> FileLog::all(Pool& pool) {
  std::vector<FileLog> logs;
  for (uint32_t slot = 0; slot < pool.files_in_use(); ++slot) {
    if (const uint64_t token = pool.file_entry(slot).token; token != 0) logs.emplace_back(pool, slot, token);
  }
  return logs;
}

std::optional<FileLog> FileLog::find(Pool& pool, const FileId& id, LogKind kind) {
  for (uint32_t slot = 0, end = pool.files_in_use(); slot < end; ++slot) {
    const FileLog log(pool, slot, pool.file_entry(slot).token);
    if (log.token_ != 0 && log.holds_bursts() == (kind == LogKind::kBurst) && log.serves(id)) return log;
  }
  return std::nullopt;
}

std::optional<FileLog> FileLog::find_or_create(Pool& pool, const FileId& id, const std::string& path, uint64_t modified,
                                               LogKind kind) {
  const std::lock_guard lock(pool.file());
  if (auto found = find(pool, id, kind)) return found;
  uint32_t slot = 0;
  while (slot < pool.geometry().file_count && pool.file_entry(slot).token != 0) ++slot;
  if (slot == pool.geometry().file_count || !pool.back(pool.geometry().path(slot), sizeof(PathEntry))) return {};

  FileLog log(pool, slot, random_word() % CheckedWord::kLargest + 1);
  FileEntry& entry = log.entry();
  FileEntry blank;
  blank.token = 0;
  blank.phase = static_cast<uint64_t>(Phase::kIdle);
  blank.polled.token = log.token_;
  blank.polled.bounds = kNowhere;
  blank.kind = static_cast<uint64_t>(kind);
  entry = blank;
  if (log.holds_bursts()) {
    pool.at<DrainOffer>(pool.geometry().offer(slot)) = {};
    pool.at<WitnessEntry>(pool.geometry().witness(slot)) = {};
  }
  log.bind(id, path, modified);  // Persists the rest of the entry before the token that makes it count.
  entry.token = log.token_;
  pool.medium().persist(entry.token);
  pool.state().files_in_use.raise(slot + 1);
  pool.state().files_version.add(1);
  return log;
}

std::string FileLog::path() const {
  const auto& stored = pool_->at<PathEntry>(pool_->geometry().path(slot_));
  return {stored.data(), strnlen(stored.data(), stored.size())};
}

void FileLog::set_path(const std::string& path) {
  auto& stored = pool_->at<PathEntry>(pool_->geometry().path(slot_));
  const std::string fitting = path.substr(0, (holds_bursts() ? Geometry::kLongestBurstPath : stored.size()) - 1);
  const size_t size = fitting.size() + 1;
  if (std::memcmp(stored.data(), fitting.c_str(), size) == 0) return;
  std::memcpy(stored.data(), fitting.c_str(), size);
  pool_->medium().flush(stored.data(), size);
  pool_->medium().fence();
}

void FileLog::set_standing(Standing standing) {
  entry().standing = static_cast<uint64_t>(standing);
  pool_->medium().persist(entry().standing);
  pool_->state().files_version.add(1);
}

void FileLog::bind(const FileId& id, const std::string& path, uint64_t modified) {
  set_path(path);
  FileEntry& entry = this->entry();
  entry.inode = id.inode;
  entry.birth = id.birth;
  entry.device = id.device;
  entry.modified = modified;
  entry.own_changes = 0;
  entry.rebooted = 0;
  entry.job = pool_->job();
  entry.standing = static_cast<uint64_t>(Standing::kLive);
  pool_->medium().persist(entry);
  pool_->state().files_version.add(1);
}

std::vector<Segment> FileLog::segments() const {
  std::vector<Segment> found;
  for (uint32_t index = 0, end = pool_->segments_in_use(); index < end; ++index) {
    if (pool_->segment(index).token == token_) found.emplace_back(*pool_, index);
  }
  return found;
}

uint64_t FileLog::unwritten_bytes() const {
  const std::lock_guard lock(pool_->file());
  uint64_t bytes = 0;
  for (const Segment& segment : segments()) bytes += segment.unwritten_bytes();
  return bytes;
}

uint64_t FileLog::progress() const {
  uint64_t digest = entry().intake;
  for (const Segment& segment : segments()) digest += segment.state().sealed() ? 0 : segment.records();
  return digest;
}

void FileLog::register_user() {
  if (entry().job != pool_->job()) pool_->pin(slot_, token_);
}

bool FileLog::add_writers(int count) {
  const Change change(*this);
  if (!change || !live()) return false;
  Word& writers = entry().polled.writers;
  if (count > 0 || writers > 0) writers.add(count);
  return true;
}

bool FileLog::frozen() const { return exists() && entry().frozen != 0 && pool_->job_alive(entry().frozen); }

void FileLog::seal_own(Segment segment, SegmentState state, const Summary& summary) {
  const Change change(*this);
  if (!change || segment.state().bits != state.bits) return;
  segment.seal(state, summary);
  Extent bounds = entry().polled.bounds.extent();
  entry().polled.bounds = bounds |= summary.bounds;
}

void FileLog::update_bounds() const {
  Extent bounds = kNowhere;
  for (const Segment& segment : segments()) {
    if (segment.state().sealed()) bounds |= segment.live();
  }
  entry().polled.bounds = bounds;
}

std::optional<Segment> FileLog::next_segment() {
  if (frozen()) return std::nullopt;  // Writers ask again and again, which must not keep the drain from the lock.
  const Change change(*this);
  if (!change || !live() || frozen()) return std::nullopt;
  const auto index = pool_->free_segment();
  const Geometry& geometry = pool_->geometry();
  if (!index || !pool_->back(geometry.payload(*index), 1) || !pool_->back(geometry.record(*index, 0), 1)) return {};
  Segment segment(*pool_, *index);
  segment.take(token_);
  return segment;
}

uint64_t FileLog::seal(bool freeze) {
  const Change change(*this);
  if (change && freeze) entry().frozen = pool_->job();
  uint64_t cut = 0;
  for (Segment& segment : segments()) {
    segment.seal();
    cut = std::max<uint64_t>(cut, segment.entry().generation);
  }
  if (change) update_bounds();
  return cut;
}

void FileLog::thaw() {
  if (!exists()) return;
  if (entry().polled.epoch % 2 != 0) entry().polled.epoch.add(1);
  entry().frozen = 0;
}

void FileLog::persist() {
  Medium& medium = pool_->medium();
  if (!medium.persistent()) return;
  struct Flushed {
    Segment segment;
    uint64_t generation;
    uint32_t records;
  };
  std::vector<Flushed> flushed;
  for (const Segment& segment : segments()) {
    const SegmentEntry& entry = segment.entry();
    const Flushed next{segment, entry.generation, segment.records()};
    if (entry.job != pool_->job() || entry.writer != pool_->rank() || entry.durable >= next.records) continue;
    segment.flush_records(next.records);
    flushed.push_back(next);
  }
  if (flushed.empty()) return;

  const std::lock_guard lock(pool_->file());
  if (!exists()) return;
  entry().has_durable_records = 1;
  medium.persist(entry());  // Its fence also puts the records before the counts that vouch for them.
  for (const auto& [segment, generation, records] : flushed) {
    SegmentEntry& entry = segment.entry();
    if (entry.generation != generation || entry.durable >= records) continue;
    entry.durable = records;
    medium.flush(&entry, kCacheLine);
  }
  medium.fence();
}

void FileLog::record_file_size(FileOffset size) {
  const Change change(*this);
  for (const Segment& segment : segments()) {
    if (!segment.state().sealed() || segment.entry().end > size || segment.entry().size_recorded != 0) continue;
    segment.entry().size_recorded = 1;
    pool_->medium().flush(&segment.entry(), kCacheLine);
  }
  pool_->medium().fence();
}

bool FileLog::begin_leaving() {
  const Change change(*this);
  if (!change || entry().polled.writers != 0 || frozen() || !segments().empty()) return false;
  set_standing(Standing::kLeaving);
  return true;
}

void FileLog::free() {
  const std::lock_guard lock(pool_->file());
  if (!exists()) return;
  entry().polled.token = 0;
  entry().token = 0;
  pool_->medium().persist(entry().token);
  pool_->state().files_version.add(1);
}

void FileLog::advance(uint64_t cut, FileOffset offset) {
  const std::lock_guard lock(pool_->file());
  for (const Segment& segment : segments()) {
    if (segment.entry().generation <= cut) segment.entry().written_below.raise(offset);
  }
}

void FileLog::set_phase(Phase phase) {
  entry().phase = static_cast<uint64_t>(phase);
  pool_->medium().persist(entry().phase);
}

void FileLog::prepare() {
  if (!exists()) return;
  entry().polled.epoch = entry().polled.epoch | 1;
  set_phase(Phase::kPrepared);
}

void FileLog::free_written() { free_records(false); }
void FileLog::retire_all() { free_records(true); }

void FileLog::drop() {
  if (!exists()) return;
  set_standing(Standing::kLeaving);
  retire_all();
}

void FileLog::free_records(bool all) {
  const Change change(*this);
  if (!change) return;
  bool any = all;
  for (Segment& segment : segments()) {
    SegmentEntry& entry = segment.entry();
    if (all) segment.seal();
    if (!segment.state().sealed() || (!all && entry.written_below <= entry.freed_below)) continue;
    entry.next_freed_below = all || entry.written_below >= entry.end ? kEndOfLog : static_cast<uint64_t>(entry.written_below);
    pool_->medium().flush(&entry, kCacheLine);
    any = true;
  }
  if (!any) return;  // A new epoch would make every reader start again.
  // Were a newer record to go before an older one, a crash would replay the older over it. So all the new clips are
  // persistent before the one word that puts them in force.
  pool_->medium().fence();
  set_phase(Phase::kCommitting);
  commit();
}

void FileLog::commit() {
  entry().polled.epoch.add(2);  // Readers learn that records go before their space can be reused.
  for (Segment& segment : segments()) {
    SegmentEntry& entry = segment.entry();
    if (!entry.next_freed_below.valid() || entry.next_freed_below == entry.freed_below) continue;
    if (entry.next_freed_below == kEndOfLog) {
      segment.release();
    } else {
      entry.freed_below = entry.next_freed_below;
      pool_->medium().flush(&entry, kCacheLine);
    }
  }
  pool_->medium().fence();  // The clips before the word that no longer asks for them.
  set_phase(Phase::kIdle);
  update_bounds();
  if (!holds_bursts()) pool_->state().local_changes.add(1);
}

void FileLog::recover(bool commit_prepared) {
  if (exists() && ((phase() == Phase::kPrepared && commit_prepared) || standing() == Standing::kLeaving)) retire_all();
  const Change change(*this);
  if (!change) return;
  if (phase() == Phase::kCommitting) commit();
  for (Segment& segment : segments()) {
    SegmentEntry& entry = segment.entry();
    if (!segment.state().sealed()) {
      segment.seal();
    } else {
      segment.summarize(false);
    }
    if (segment.records() == 0 && entry.intact() && entry.durable == 0) {
      segment.release();
      continue;
    }
    if (entry.freed_below.valid()) entry.next_freed_below = entry.freed_below;
    entry.written_below = 0;
    entry.verdict = static_cast<uint64_t>(Verdict::kUnchecked);
    pool_->medium().flush(&entry, kCacheLine);
  }
  pool_->medium().fence();
  set_phase(Phase::kIdle);
  update_bounds();
  FileEntry& entry = this->entry();
  entry.polled.epoch = (entry.polled.epoch | 1) + 1;
  entry.polled.writers = 0;
  entry.frozen = 0;
  entry.drain_wanted = 0;
  entry.next_write_behind = 0;
  entry.closed_at = 0;
  entry.recovered_by = pool_->job();
}

std::vector<Damage> FileLog::verify(uint64_t cut, const Extent& range, bool share) {
  std::vector<Damage> found;
  for (const Segment& segment : segments()) {
    Word& verdict = segment.entry().verdict;
    const bool elsewhere = !segment.live().empty() && (segment.live() & range).empty();
    if (!segment.state().sealed() || segment.entry().generation > cut || elsewhere) continue;
    const bool mine =
        verdict.replace(static_cast<uint64_t>(Verdict::kUnchecked), static_cast<uint64_t>(Verdict::kClaimed));
    if (verdict == static_cast<uint64_t>(Verdict::kSound)) continue;
    if (share && !mine && verdict == static_cast<uint64_t>(Verdict::kClaimed)) continue;
    const std::vector<Damage> damage = segment.verify();
    verdict = static_cast<uint64_t>(damage.empty() ? Verdict::kSound : Verdict::kDamaged);
    found.insert(found.end(), damage.begin(), damage.end());
  }
  return found;
}

std::optional<DrainLock> DrainLock::try_take(const FileLog& log, bool urgent) {
  if (!log.pool().try_lock_drain(log.slot())) {
    if (urgent) log.entry().drain_wanted = 1;
    return std::nullopt;
  }
  if (urgent) log.entry().drain_wanted = 0;
  return DrainLock(log);
}

std::optional<DrainLock> DrainLock::take_within(const FileLog& log, uint64_t patience) {
  for (const uint64_t start = nanoseconds();; log.pool().pause(true)) {
    auto lock = try_take(log, true);
    if (lock || nanoseconds() - start > patience) return lock;
  }
}

DrainLock DrainLock::take(const FileLog& log, bool urgent) {
  while (true) {
    if (auto lock = try_take(log, urgent)) return std::move(*lock);
    log.pool().pause();
  }
}

}  // namespace pmembb
