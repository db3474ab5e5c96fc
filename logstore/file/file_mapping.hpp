#pragma once

#include <vector>

#include "logstore/file/real_file.hpp"

namespace pmembb {

// Serves small reads of a real file from a shared mapping, which spares them a system call. The mapping shows the very
// pages that the system call would copy, so its bytes are never older. It is used only while the reads save more than
// its page faults cost. Not thread-safe.
class FileMapping {
 public:
  explicit FileMapping(const RealFile& file) : file_(file) {}
  FileMapping(const FileMapping&) = delete;
  ~FileMapping() { unmap(); }

  // False if the caller must read the file itself, which includes every read that may meet its end.
  bool read(const Extent& extent, std::byte* target) {
    return extent.size() <= kLongestRead && file_.file_system().coherent_mappings && read_small(extent, target);
  }

 private:
  // Longer reads gain little.
  static constexpr uint64_t kLongestRead = 16 * kKiB;
  // What one page fault maps, at least.
  enum class Block : uint8_t { kUnread, kReadOnce, kMapped };

  bool read_small(const Extent& extent, std::byte* target);
  bool move_window(const Extent& extent);
  bool read_new_block(Block& block, const Extent& extent, std::byte* target);
  // Reads a byte, and accounts for the time.
  bool faults_at(FileOffset offset);
  bool copy(const Extent& extent, std::byte* target);
  void unmap();

  const RealFile& file_;
  std::byte* start_ = nullptr;
  Extent window_{0, 0};
  std::vector<Block> blocks_;
  FileOffset next_window_ = 0;
  uint64_t reads_in_next_window_ = 0;
  int64_t savings_ = 0;  // In nanoseconds.
  uint64_t faults_ = 0;
  bool huge_pages_ = false;
};

}  // namespace pmembb
