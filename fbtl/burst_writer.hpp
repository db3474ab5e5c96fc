#pragma once

#include "fbtl/cadence.hpp"
#include "fbtl/reader.hpp"
#include "logstore/log/appender.hpp"

namespace pmembb {

// Writes for one handle in `sync` mode: bursts to the node's burst log, and everything else to the real file. Its calls
// return the bytes done, which are whole pieces or a part of the first. Not thread-safe.
class BurstWriter {
 public:
  BurstWriter(Job& job, const std::shared_ptr<BufferedFile>& file, Reader& reader);

  // Goes on with a burst, without a system call. 0 if `write_slowly` must be called.
  uint64_t append(const Pattern& pattern, const std::byte* data) {
    if (!appender_ || !loggable(pattern) || state_.remote_changes != remote_changes_) return 0;
    const uint64_t done = appender_->append(pattern, data, deadline_);
    if (done == 0) return 0;
    deadline_ = appender_->stamp() + cadence_.longest_gap(done);
    was_late_ = false;
    cadence_.note_logged(pattern.count == 1 ? 1 : done / pattern.length);
    return done;
  }
  uint64_t write_slowly(const Pattern& pattern, const std::byte* data);

  // Keeps time that the handle has spent waiting for other ranks from counting as a pause of the program's.
  void ignore_wait(uint64_t waited) {
    deadline_ += waited;
    cadence_.ignore_wait(waited);
  }

 private:
  // A piece of this size gains nothing from the log.
  static constexpr uint64_t kLongPiece = 256 * kKiB;

  bool loggable(const Pattern& pattern) const {
    return pattern.length < kLongPiece && pattern.bounds().end <= end_of_log_;
  }
  uint64_t continue_burst(const Pattern& pattern, const std::byte* data);
  uint64_t append_to_new_room(const Pattern& pattern, const std::byte* data);
  uint64_t write_first_piece(const Pattern& pattern, const std::byte* data);
  void begin_burst(const Extent& written, const std::byte* data);
  void leave_burst();
  uint64_t drain_time() const;
  const std::optional<FileLog>& nodes_burst_log();

  Job& job_;
  const std::shared_ptr<BufferedFile>& file_;
  Reader& reader_;
  const PoolState& state_;
  const bool held_back_;  // The file system's client keeps writes from other nodes until it is told to send them.
  Cadence cadence_;
  uint64_t round_ = UINT64_MAX;
  uint64_t step_ = 0;
  uint64_t remote_changes_ = 0;
  uint64_t files_version_ = UINT64_MAX;
  std::optional<FileLog> burst_log_;  // As of that version.

  std::optional<Appender> appender_;  // During a burst.
  FileOffset end_of_log_ = kEndOfLog;
  Stamp deadline_ = 0;  // For the burst's next write.
  uint64_t drain_time_at_start_ = 0;
  bool was_late_ = false;
};

}  // namespace pmembb
