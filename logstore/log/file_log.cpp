#include "logstore/log/file_log.hpp"

#include <cstring>

#include "base/host.hpp"
#include "logstore/log/log_change.hpp"
#include "logstore/log/membership.hpp"
#include "logstore/log/roster.hpp"
#include "logstore/pool/zones.hpp"

namespace pmembb {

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
  if (auto found = find(pool, id, kind)) return found;
  std::unique_lock lock(pool.file(), std::defer_lock);
  if (failure_of([&] { lock.lock(); })) return std::nullopt;
  if (auto found = find(pool, id, kind)) return found;
  uint32_t slot = 0;
  while (slot < pool.geometry().file_count && (pool.file_entry(slot).token != 0 || pool.locks().slot_busy(slot)))
    ++slot;
  if (slot == pool.geometry().file_count || !pool.back(pool.geometry().path(slot), sizeof(PathEntry))) return {};

  FileLog log(pool, slot, random_word() % (CheckedWord::kLargest - 1) + 2);
  FileEntry& entry = log.entry();
  FileEntry blank;
  blank.token = 0;
  blank.phase = static_cast<uint64_t>(Phase::kOpen);
  blank.standing = static_cast<uint64_t>(Standing::kLive);
  blank.polled.token = log.token_;
  blank.polled.version = 1;  // If this process does not get to persist the token, the next change does.
  blank.polled.bounds = kNowhere;
  blank.kind = static_cast<uint64_t>(kind);
  entry = blank;
  if (log.holds_bursts()) {
    pool.at<DrainOffer>(pool.geometry().offer(slot)) = {};
    pool.at<WitnessEntry>(pool.geometry().witness(slot)) = {};
  }
  log.bind(id, path, modified);  // Persists the rest of the entry before the token that makes it count.
  pool.state().files_in_use.raise(slot + 1);
  entry.token = log.token_;
  pool.state().files_version.add(1);
  pool.medium().persist(entry.token);
  entry.polled.version.replace(1, 2);
  return log;
}

std::string FileLog::path() const {
  const auto& stored = pool_->at<PathEntry>(pool_->geometry().path(slot_));
  return {stored.data(), strnlen(stored.data(), stored.size())};
}

void FileLog::set_path(const std::string& path) {
  auto& stored = pool_->at<PathEntry>(pool_->geometry().path(slot_));
  const size_t room = holds_bursts() ? Geometry::kLongestBurstPath
                      : is_member()  ? Geometry::kLongestMemberPath
                                     : stored.size();
  const std::string fitting = path.substr(0, room - 1);
  const size_t size = fitting.size() + 1;
  if (std::memcmp(stored.data(), fitting.c_str(), size) != 0) std::memcpy(stored.data(), fitting.c_str(), size);
  pool_->medium().flush(stored.data(), size);
  pool_->medium().fence();
}

std::optional<LogAddress> FileLog::home() const {
  const uint64_t word = entry().enrolment;
  if (word <= FileEntry::kMember) return std::nullopt;
  return LogAddress{entry().polled.home_pool, static_cast<uint32_t>(word % Geometry::kMostFiles),
                    word / Geometry::kMostFiles};
}

void FileLog::begin_enrolment(const std::optional<LogAddress>& home) const {
  set_joint_flag(FileEntry::kUnconfirmed, true);
  if (home) {
    entry().polled.home_pool = home->pool;
    pool_->medium().persist(entry().polled.home_pool);
  }
  entry().enrolment = home ? home->token * Geometry::kMostFiles + home->slot : FileEntry::kOwnMark;
  pool_->medium().persist(entry().enrolment);
}

bool FileLog::has_company() const { return home() || is_member() || !Roster(*this).empty(); }

LogState FileLog::state() const {
  if (!exists()) return LogState::kGone;
  const LogState stored = stored_state(entry());
  return stored == LogState::kOpen && frozen() ? LogState::kFrozen : stored;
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
  pool_->state().files_version.add(1);
  pool_->medium().persist(entry);
}

std::vector<Segment> FileLog::segments_with(uint64_t token) const {
  std::vector<Segment> found;
  for (uint32_t index = 0, end = pool_->segments_in_use(); index < end; ++index) {
    if (pool_->segment(index).token == token) found.emplace_back(*pool_, index);
  }
  return found;
}

bool FileLog::has_records_of_another_job() const {
  return std::ranges::any_of(segments(), [&](const Segment& segment) { return segment.entry().job != pool_->job(); });
}

uint64_t FileLog::unwritten_bytes() const {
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
  if (entry().job != pool_->job()) pool_->locks().register_user(name());
}

bool FileLog::add_writers(int count) {
  const Change change(*this);
  if (!change || !live()) return false;
  Word& writers = entry().polled.writers;
  if (count > 0 || writers > 0) writers.add(count);
  return true;
}

bool FileLog::frozen() const {
  return exists() && (entry().joint_flags & FileEntry::kFrozen) != 0 && pool_->locks().drain_locked(name());
}

void FileLog::set_joint_flag(uint64_t flag, bool on) const {
  Word& flags = entry().joint_flags;
  for (uint64_t seen = flags; ((seen & flag) != 0) != on && !flags.replace(seen, seen ^ flag);) seen = flags;
}

void FileLog::seal_own(Segment segment, SegmentState state, const Summary& summary) {
  const Change change(*this);
  if (!change || segment.state().bits != state.bits) return;
  segment.seal(state, summary);
  Extent bounds = entry().polled.bounds.extent();
  entry().polled.bounds = bounds |= summary.bounds;
  narrow_zones(*pool_, std::array{segment.index()});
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
  if (state() != LogState::kOpen || (is_member() && !enrolled())) return std::nullopt;
  set_joint_flag(FileEntry::kFrozen, false);  // A dead holder's would count again under the next holder's lock.
  std::unique_lock lock(pool_->file(), std::defer_lock);
  if (failure_of([&] { lock.lock(); })) return std::nullopt;
  if (pool_->has_members() && pool_->free_segments(Pool::kReserve + 1) <= Pool::kReserve) return std::nullopt;
  const auto index = pool_->free_segment();
  const Geometry& geometry = pool_->geometry();
  if (!index || !pool_->back(geometry.payload(*index), 1) || !pool_->back(geometry.record(*index, 0), 1)) return {};
  Segment segment(*pool_, *index);
  segment.take(token_, is_member() ? std::optional<uint16_t>(Membership(*this).entry().own_number) : std::nullopt);
  return segment;
}

uint64_t FileLog::seal() {
  const Change change(*this);
  return change ? seal_segments() : 0;
}

uint64_t FileLog::seal_segments() {
  uint64_t cut = 0;
  std::vector<uint32_t> sealed;
  for (Segment& segment : segments()) {
    if (!segment.state().sealed()) sealed.push_back(segment.index());
    segment.seal();
    cut = std::max<uint64_t>(cut, segment.entry().generation);
  }
  update_bounds();
  narrow_zones(*pool_, sealed);
  return cut;
}

void FileLog::persist() {
  persist_segments([&](const Segment& segment) {
    return segment.entry().job == pool_->job() && segment.entry().writer == pool_->rank();
  });
}

void FileLog::persist_sealed() {
  persist_segments([](const Segment& segment) { return segment.state().sealed(); });
}

void FileLog::persist_segments(const std::function<bool(const Segment&)>& chosen) {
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
    const uint64_t generation = entry.generation;
    if (!chosen(segment) || entry.durable >= segment.records()) continue;
    const Flushed next{segment, generation, segment.records()};
    if (medium.kind() != MediumKind::kDisk) segment.flush_records(next.records);
    flushed.push_back(next);
  }
  if (flushed.empty()) return;
  if (medium.kind() == MediumKind::kDisk) {  // Each flush waits for the disk, and skips the pages that are clean.
    const std::byte* first = flushed.front().segment.payload();
    medium.flush(first, flushed.back().segment.payload() + pool_->geometry().segment_size - first);
  }

  const PoolLocks::Held lock = this->lock();
  if (!exists()) return;
  entry().has_durable_records = 1;
  medium.persist(entry());  // Its fence also puts the records before the counts that declare them durable.
  for (const auto& [segment, generation, records] : flushed) {
    SegmentEntry& entry = segment.entry();
    if (entry.token != token_ || entry.generation != generation || entry.durable >= records) continue;
    entry.durable = records;
  }
  flush_entries({flushed.front().segment.index(), flushed.back().segment.index() + 1});
  medium.fence();
}

void FileLog::record_file_size(FileOffset size) {
  const Change change(*this);
  Extent changed = kNowhere;
  for (const Segment& segment : segments()) {
    if (!segment.state().sealed() || segment.entry().end > size || segment.entry().size_recorded != 0) continue;
    segment.entry().size_recorded = 1;
    changed |= {segment.index(), segment.index() + 1};
  }
  flush_entries(changed);
  pool_->medium().fence();
}

void FileLog::advance(uint64_t cut, FileOffset offset) {
  const PoolLocks::Held lock = this->lock();
  for (const Segment& segment : segments()) {
    if (segment.entry().generation <= cut) segment.entry().written_below.raise(offset);
  }
}

std::vector<Damage> FileLog::verify(uint64_t cut, const Extent& range, bool share,
                                    const std::function<bool()>& proceed) {
  std::vector<Damage> found;
  for (const Segment& segment : segments()) {
    Word& verdict = segment.entry().verdict;
    const bool elsewhere = !segment.live().empty() && (segment.live() & range).empty();
    if (!segment.state().sealed() || segment.entry().generation > cut || elsewhere) continue;
    if (segment.entry().holds_parity()) continue;  // Its damage is none of the file's.
    if (proceed && verdict != static_cast<uint64_t>(Verdict::kSound) && !proceed()) break;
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

}  // namespace pmembb
