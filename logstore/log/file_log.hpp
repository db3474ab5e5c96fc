#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/settings.hpp"
#include "logstore/log/file_id.hpp"
#include "logstore/pool/segment.hpp"

namespace pmembb {

// A reference to one file's log on this node: an entry of the file table, and the segments that bear its token.
// The log can go at any time, after which the reference is harmless: it has no segments and hands out none.
// Every change survives the death of the process at any point.
class FileLog {
 public:
  FileLog(Pool& pool, uint32_t slot, uint64_t token) : pool_(&pool), slot_(slot), token_(token) {}

  static std::vector<FileLog> all(Pool& pool);
  // The log that running jobs use for a file.
  static std::optional<FileLog> find(Pool& pool, const FileId& id, LogKind kind = LogKind::kDeferred);
  bool serves(const FileId& id) const { return this->id() == id && live() && in_use_by_running_job(); }
  // Nothing if the file table is full.
  static std::optional<FileLog> find_or_create(Pool& pool, const FileId& id, const std::string& path, uint64_t modified,
                                               LogKind kind = LogKind::kDeferred);

  Pool& pool() const { return *pool_; }
  uint32_t slot() const { return slot_; }
  uint64_t token() const { return token_; }
  FileEntry& entry() const { return pool_->file_entry(slot_); }
  bool exists() const { return slot_ < pool_->geometry().file_count && entry().token == token_; }
  bool live() const { return exists() && standing() == Standing::kLive; }
  // Whether a running job uses it. If none does, it must be recovered before use.
  bool in_use_by_running_job() const { return pool_->job_alive(entry().job) || pool_->pinned(slot_, token_); }
  Standing standing() const { return Standing{static_cast<uint64_t>(entry().standing)}; }
  Phase phase() const { return Phase{static_cast<uint64_t>(entry().phase)}; }
  bool holds_bursts() const { return entry().kind == static_cast<uint64_t>(LogKind::kBurst); }
  DrainMode mode() const { return DrainMode{static_cast<uint64_t>(entry().mode)}; }
  FileId id() const { return {entry().inode, entry().birth, entry().device}; }
  std::string path() const;

  std::vector<Segment> segments() const;
  uint64_t unwritten_bytes() const;
  // Changes whenever a record is added. Equals the entry's `intake` while all segments are sealed.
  uint64_t progress() const;

  void set_path(const std::string& path);
  void set_standing(Standing standing);
  // Points the log at a file, as it is now, and makes this job answer for it.
  void bind(const FileId& id, const std::string& path, uint64_t modified);

  // Declares this job a user of a log that is attended already.
  void register_user();

  // Counts a writing handle in or out. False if the log has gone.
  bool add_writers(int count);

  // Seals a writer's segment, unless it is no longer in the state that the writer left it in.
  void seal_own(Segment segment, SegmentState state, const Summary& summary);
  // Nothing if the pool is full, or if the log is frozen or has gone.
  std::optional<Segment> next_segment();
  bool frozen() const;

  // Seals every segment, and returns the greatest generation among them. The segments up to that generation hold
  // everything that happened before any of their records. `freeze` also forbids new segments, until `thaw`.
  uint64_t seal(bool freeze = false);
  void thaw();

  // Makes this process's records persistent.
  void persist();
  // Notes that the real file has been made `size` bytes long, for the sealed segments that end within that.
  void record_file_size(FileOffset size);

  // The rest needs the drain lock.

  // Notes that the segments up to generation `cut` have been written below `offset`.
  void advance(uint64_t cut, FileOffset offset);
  // Frees what has been written, once it is safe in the real file and overlaps no other log.
  void free_written();
  // The two steps of freeing everything on several nodes at once.
  void prepare();
  void retire_all();
  // Takes the log out of service, and frees its records without draining them.
  void drop();
  // Takes over from a job that has ended. `commit` decides a prepared log's fate.
  void recover(bool commit);

  // Checks the sealed segments up to `cut` within `range` that nobody has checked. With `share`, it leaves those that
  // another process is checking.
  std::vector<Damage> verify(uint64_t cut, const Extent& range, bool share = false);

  // Takes an unused log out of service, so that its mark can be removed before `free`. False if it is in use.
  bool begin_leaving();
  void free();

 private:
  class Change;

  void update_bounds() const;
  void set_phase(Phase phase);
  void commit();
  void free_records(bool all);

  Pool* pool_;
  uint32_t slot_;
  uint64_t token_;
};

// The right to drain a file's log on this node, and to free its records.
class DrainLock {
 public:
  // `urgent` asks a background drain that holds the lock to give way.
  static std::optional<DrainLock> try_take(const FileLog& log, bool urgent);
  static DrainLock take(const FileLog& log, bool urgent = true);
  // Gives up after `patience`, and calls no MPI meanwhile.
  static std::optional<DrainLock> take_within(const FileLog& log, uint64_t patience);

 private:
  struct Unlock {
    uint32_t slot;
    void operator()(Pool* pool) const { pool->unlock_drain(slot); }
  };

  explicit DrainLock(const FileLog& log) : pool_(&log.pool(), Unlock{log.slot()}) {}

  std::unique_ptr<Pool, Unlock> pool_;
};

}  // namespace pmembb
