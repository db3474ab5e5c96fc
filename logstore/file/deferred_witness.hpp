#pragma once

#include <bitset>

#include "logstore/file/real_file.hpp"
#include "logstore/log/file_log.hpp"

namespace pmembb {

// A close writes this much of the front of a deferred file, because libraries check it with POSIX.
inline constexpr Extent kFirstBlock{0, 4 * kKiB};
// And up to this much of its end, which gives it its size, and shows later that nobody has cut it short.
inline constexpr uint64_t kAnchorSize = 64;

// What a real file holds where one log has bytes for it.
struct Comparison {
  // Somebody has written over them: the file has other bytes where the log's close left zeros, or a sample.
  bool overwritten = false;
  // The file has other bytes there, which may have been there before the job.
  bool unproven = false;
  // The last bytes that a close wrote are still there, and are not all zeros. So the file has not been cut before them.
  bool anchored = false;
  bool anchor_changed = false;  // Perhaps by another node's close, whose own anchor is then still there.
  bool vouched = false;         // The same holds for some sample, be it that one or another.
  bool closed = true;           // A close has made room for all of the log's records.
  // The bytes of the first block that a close has written from this log, and those of them that the file still has.
  std::bitset<kFirstBlock.end> first_block_written;
  std::bitset<kFirstBlock.end> first_block_kept;
  std::optional<uint64_t> size;  // That the file had at the log's modification time.
};

// A deferred log's evidence of whose real file it is, for when the file's modification time is not one that the job has
// caused. It is a reference into the pool. A log with a very long path, or from an earlier release, has none.
class DeferredWitness {
 public:
  explicit DeferredWitness(const FileLog& log) : log_(log) {}

  // For a log that has just been created or pointed at `file`.
  void begin(const RealFile& file) const;
  // Null if the log has none.
  DeferredWitnessEntry* entry() const;
  std::string handle() const;

  // For a close, which holds the drain lock and has sealed the log. It has lengthened the file over `added`, and
  // written `anchor`, which is empty unless this log has the last byte.
  void take_samples(const RealFile& file, const Extent& added, const Extent& anchor) const;

  // It reads what the file has of the log's range, apart from holes. The caller holds the drain lock.
  Comparison compare(const RealFile& file) const;

 private:
  DeferredWitnessEntry& place() const {
    return log_.pool().at<DeferredWitnessEntry>(log_.pool().geometry().deferred_witness(log_.slot()));
  }
  bool has_room() const;

  const FileLog log_;
};

}  // namespace pmembb
