#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "logstore/pool/clock.hpp"
#include "logstore/pool/format.hpp"
#include "logstore/pool/medium.hpp"
#include "logstore/pool/pool_locks.hpp"

namespace pmembb {

// The id under which a job's agent holds the pool's locks. It does not keep its job alive.
inline uint64_t agent_of(uint64_t job) { return ~job; }

struct PoolOptions {
  std::string path;
  uint64_t size = 0;  // 0 for the default.
  uint64_t job = 0;   // Random, and the same in all processes of a job.
  uint32_t rank = 0;
  bool agent = false;  // The process is the job's agent, and not a rank.
  bool create = true;
  bool ready = true;  // Whether a pool that is created or opened under a named path is to outlive its users.
  bool wipe = false;  // Formats anew, whatever the file or the device holds.

  // The seam for simulated media and reboots.
  std::function<std::unique_ptr<Medium>(const Descriptor&, const std::string&)> map = Medium::map;
  std::optional<uint64_t> boot;
};

// One process's use of the node's pool. All processes of a user on a node share it, across jobs, and any of them may
// read or drain what another wrote. Thread-safe. The last one to leave removes an empty pool that is not ready, unless
// its cache is wanted.
class Pool {
 public:
  explicit Pool(const PoolOptions& options);
  ~Pool();

  uint64_t id() const { return at<PoolHeader>(LogOffset{0}).id; }
  uint64_t job() const { return job_; }
  uint32_t rank() const { return rank_; }
  bool is_agent_of(uint64_t job) const { return agent_ && job == job_; }
  const Geometry& geometry() const { return *geometry_; }
  Medium& medium() const { return *medium_; }
  PoolFile& file() const { return *file_; }
  PoolLocks& locks() const { return *locks_; }
  Clock& clock() { return *clock_; }

  template <typename T>
  T& at(LogOffset offset) const {
    return *reinterpret_cast<T*>(address(offset));
  }
  std::byte* address(LogOffset offset) const { return medium_->bytes().data() + static_cast<uint64_t>(offset); }
  PoolState& state() const { return at<PoolState>(Geometry::kState); }
  FileEntry& file_entry(uint32_t slot) const { return at<FileEntry>(geometry_->file(slot)); }
  SegmentEntry& segment(uint32_t index) const { return at<SegmentEntry>(geometry_->entry(index)); }
  uint32_t segments_in_use() const { return std::min<uint64_t>(state().segments_in_use, geometry_->segment_count); }
  uint32_t files_in_use() const { return std::min<uint64_t>(state().files_in_use, geometry_->file_count); }

  // Makes a range safe and quick to store to. False if the pool's file system is full.
  bool back(LogOffset start, uint64_t size);

  // Gives back the memory of free segments, except of the first `kept` bytes. A ready pool keeps all of it, and so does
  // one whose pages a NIC has pinned.
  void trim(uint64_t kept);
  // Throws if that comes too late to be sure of.
  void note_pages_pinned();

  // Until this is so, the node's jobs need not look for a file's marks after they have opened it.
  bool knows_of_deferred_logs() const { return state().stamp_bound != 0; }
  void expect_deferred_logs() const { state().stamp_bound.raise(1); }

  // Removes the pool's file or erases its device, unless it has a log or another user. It must not be used afterwards.
  bool free_if_idle();

  bool holds_files() const;
  bool may_have_cache() const { return state().cache != 0; }
  // For both, the caller holds the pool's lock. A segment that holds cached bytes is the last choice.
  std::optional<uint32_t> free_segment();
  std::optional<uint32_t> oldest_cached_segment() const;
  // Counts the free segments, up to `most`.
  uint32_t free_segments(uint32_t most) const;
  // Whether any log belongs to a set. So many segments are then kept free, for mending it after a loss: two for
  // versions of the charter, and one to rebuild in.
  bool has_members() const;
  static constexpr uint32_t kReserve = 3;
  // Segments whose table entries are damaged, so that their file is unknown or their records cannot be trusted.
  std::vector<uint32_t> damaged_segments() const;
  // Throws if there are any: every log in the pool may then have lost data.
  void require_sound_tables() const;

  bool job_alive(uint64_t job) const { return locks_->job_alive(job); }

  // Sleeps briefly, in a wait for another process.
  static void pause();

 private:
  void attach(const PoolOptions& options);
  bool attach_past_stopped_holder(const PoolOptions& options);
  void adopt(const Geometry& geometry);

  uint64_t job_;
  uint32_t rank_;
  bool agent_;
  std::unique_ptr<PoolFile> file_;
  std::unique_ptr<PoolLocks> locks_;
  std::unique_ptr<Medium> medium_;
  std::optional<Geometry> geometry_;
  std::optional<Clock> clock_;
  std::vector<std::atomic<bool>> faulted_in_;
};

}  // namespace pmembb
