#pragma once

#include <functional>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "base/settings.hpp"
#include "logstore/log/file_id.hpp"
#include "logstore/log/log_address.hpp"
#include "logstore/log/log_state.hpp"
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
  // Nothing if the file table is full, or the pool's lock cannot be had.
  static std::optional<FileLog> find_or_create(Pool& pool, const FileId& id, const std::string& path, uint64_t modified,
                                               LogKind kind = LogKind::kDeferred);

  Pool& pool() const { return *pool_; }
  uint32_t slot() const { return slot_; }
  uint64_t token() const { return token_; }
  LogName name() const { return {slot_, token_}; }
  LogAddress address() const { return {pool_->id(), slot_, token_}; }
  FileEntry& entry() const { return pool_->file_entry(slot_); }
  bool exists() const { return slot_ < pool_->geometry().file_count && entry().token == token_; }
  // Whether it is in service: neither gone, nor leaving, nor set aside.
  bool live() const { return exists() && entry().standing == static_cast<uint64_t>(Standing::kLive); }
  LogState state() const;
  // If no running job uses it, it must be recovered before use.
  bool in_use_by_running_job() const { return pool_->job_alive(entry().job) || pool_->locks().has_user(name()); }
  // Such records may be ordered with others on nodes that this job does not have.
  bool has_records_of_another_job() const;
  // Excludes every change to the log.
  PoolLocks::Held lock() const { return pool_->locks().lock_log(name()); }
  bool holds_bursts() const { return entry().kind == static_cast<uint64_t>(LogKind::kBurst); }
  DrainMode mode() const { return DrainMode{static_cast<uint64_t>(entry().mode)}; }
  FileId id() const { return {entry().inode, entry().birth, entry().device}; }
  std::string path() const;

  // Whether the real file leads to it, by a mark of its own or through its home.
  bool enrolled() const { return entry().enrolment != 0 && (entry().joint_flags & FileEntry::kUnconfirmed) == 0; }
  // The log whose roster it may be on. Nothing unless it is a follower.
  std::optional<LogAddress> home() const;
  // Notes, persistently, that it is about to be put on the roster of `home`, or else to get a mark. It never changes
  // from one to the other, so that leaving undoes whatever a process that died may have done.
  void begin_enrolment(const std::optional<LogAddress>& home) const;
  void confirm_enrolment() const { set_joint_flag(FileEntry::kUnconfirmed, false); }
  // Whether it belongs to a set. Its records are then freed only by a joint drain, and it leaves only with its charter.
  bool is_member() const { return exists() && entry().enrolment == FileEntry::kMember; }
  // Whether it has a home, followers or a set.
  bool has_company() const;

  std::vector<Segment> segments() const { return segments_with(token_); }
  uint64_t unwritten_bytes() const;
  // Changes whenever a record is added. Equals the entry's `intake` while all segments are sealed.
  uint64_t progress() const;

  void set_path(const std::string& path);
  // Points the log at a file, as it is now, and makes this job answer for it.
  void bind(const FileId& id, const std::string& path, uint64_t modified);

  // Registers this job as a user of a log that another running job has open, so that recovery leaves the log alone
  // until both have ended.
  void register_user();

  // Counts a writing handle in or out. False if the log has gone.
  bool add_writers(int count);

  // Seals a writer's segment, unless it is no longer in the state that the writer left it in.
  void seal_own(Segment segment, SegmentState state, const Summary& summary);
  // Nothing if the pool is full, or if the log is not open.
  std::optional<Segment> next_segment();
  // Whether a process that is alive has frozen it, and has not thawed it yet.
  bool frozen() const;
  // Whether aggregators on other nodes may be writing its records.
  bool exposed() const { return exists() && (entry().joint_flags & FileEntry::kExposed) != 0; }
  // For the holder of the drain lock: whether an earlier joint drain has left it unfit for a drain by the node alone.
  bool needs_joint_drain() const { return is_undecided(state()) || exposed(); }
  void set_joint_flag(uint64_t flag, bool on) const;
  // Whether someone waits for the drain lock.
  bool drain_wanted() const { return entry().drain_wanted != 0; }

  // Seals every segment, and returns the greatest generation among them. The segments up to that generation hold
  // everything that happened before any of their records.
  uint64_t seal();

  // Makes this process's records persistent, or else everybody's in the sealed segments.
  void persist();
  void persist_sealed();
  // Notes that the real file has been made `size` bytes long, for the sealed segments that end within that.
  void record_file_size(FileOffset size);

  void finish_interrupted_change();
  // Takes an empty log without writers or followers out of service, and returns whether it has.
  bool leave_if_unused();
  // For a dead job's burst log, whose locks a process holds that has stopped.
  void set_aside_despite_holder();

  // In side_segments.cpp. The last two need the log's lock, or a member's drain lock.
  std::vector<Segment> side_segments() const { return segments_with(side_token(token_)); }
  // It is sealed, and persistent. Nothing unless that leaves `kept_free` segments, and its first `size` bytes are
  // backed.
  std::optional<Segment> take_side_segment(uint64_t size, uint32_t kept_free) const;
  void release_side_segments(const std::function<bool(const Segment&)>& chosen) const;

  // The rest needs the drain lock.

  // Notes that the segments up to generation `cut` have been written below `offset`.
  void advance(uint64_t cut, FileOffset offset);
  // Frees what has been written. Only `free_drained_records` knows when that is safe.
  void free_written();
  // Frees sealed segments whose bytes later records have all overwritten. Those must be persistent.
  void free_overwritten(const std::set<uint32_t>& segments);
  // Seals it and forbids new segments, unless it is out of service. Returns what `seal` does.
  uint64_t freeze();
  // Freezes it and makes it prepared. A commit will free the segments up to generation `cut` below `end`.
  void prepare(uint64_t joint_drain, uint64_t cut, FileOffset end);
  // Moves the log to its next state, and frees the records that this allows. Throws if the event cannot happen.
  void take_step(LogEvent event);
  // Takes a side segment into the log, with its records or its parity. All of it must be persistent.
  void admit(Segment segment);
  // Notes that a damaged segment has been given its right bytes.
  void note_repair(Segment segment);
  void drop_parity(std::span<const uint32_t> segments);
  // Rebuilds what the processes of a job that has ended knew of the log.
  void recover();

  // Checks the sealed segments up to `cut` within `range` that nobody has checked. With `share`, it leaves those that
  // another process is checking. It asks `proceed` before each.
  std::vector<Damage> verify(uint64_t cut, const Extent& range, bool share = false,
                             const std::function<bool()>& proceed = {});

 private:
  class Change;

  std::vector<Segment> segments_with(uint64_t token) const;
  void persist_segments(const std::function<bool(const Segment&)>& chosen);

  // These need the log's lock.
  void apply(LogEvent event, uint64_t joint_drain = 0);
  bool plan_freeing(const std::function<FileOffset(const Segment&)>& limit_of);
  void free_below(const std::function<FileOffset(const Segment&)>& limit_of);
  void free_records();
  void begin_epoch();
  void flush_segment_table() const;
  // On a disk, one flush of many entries takes about as long as that of one.
  void flush_entries(const Extent& indexes) const;
  uint64_t seal_segments();
  void update_bounds() const;

  Pool* pool_;
  uint32_t slot_;
  uint64_t token_;
};

}  // namespace pmembb
