#pragma once

#include "datatype/view.hpp"
#include "fbtl/real_reader.hpp"
#include "logstore/index/payloads.hpp"

namespace pmembb {

// Reads a file as the job sees it: the latest logged bytes, from whichever node, over the real file. One for each
// handle. Not thread-safe.
class Reader {
 public:
  // Reading gaps of this size costs less than a system call for each piece.
  static constexpr uint64_t kLargestGap = 8 * kKiB;

  Reader(Job& job, BufferedFile& file, RealFile& real);

  void set_consistency(Consistency consistency) { strict_ = consistency == Consistency::kStrict; }
  // For a file that had no logs when it was opened, after the node had heard `news`. With `revalidated`, the node has
  // also forgotten what it had cached of it. The first read then need not ask the file system about either.
  void begin_without_logs(const News& news, bool revalidated);
  // The next call looks at every node, whatever has been heard.
  void forget() {
    informed_ = false;
    real_reader_.doubt_cache();
  }

  // Returns less than `bytes` only at the end of the file.
  uint64_t read(const View& view, uint64_t position, std::byte* target, uint64_t bytes);
  uint64_t size();
  // Where the bytes in the file's logs end.
  FileOffset logged_end();

  // For writes past the log, which must not meet logged bytes.
  bool logged(const Extent& extent);
  // As far as this node has heard.
  bool has_deferred_logs();

 private:
  template <typename Work>
  auto distrusting_failure(Work&& work);
  void catch_up();
  void focus(const Extent& extent);
  void notice_remote_changes();
  // The real file, without what this node has cached of other nodes' earlier writes.
  RealFile& real();
  uint64_t read_real(const Extent& extent, std::byte* target);

  uint64_t read(const Extent& extent, std::byte* target);
  uint64_t read_resolved(FileOffset first, std::byte* target);
  uint64_t read_scattered(const View& view, uint64_t position, std::byte* target, uint64_t bytes);
  uint64_t read_batch(std::byte* target);

  Job& job_;
  BufferedFile& file_;
  RealFile& real_;
  RealReader real_reader_;
  const PoolState& state_;
  bool strict_ = true;
  bool may_drain_ = true;

  bool informed_ = false;
  uint64_t files_version_ = UINT64_MAX;
  News heard_;
  uint64_t local_changes_ = 0;
  uint64_t changes_in_cache_ = 0;  // The remote ones that this node's cache of the real file is known to show.
  uint64_t looked_at_ = 0;
  uint64_t called_at_ = 0;
  uint64_t last_position_ = UINT64_MAX;
  bool repeats_ = false;  // The call asks what an earlier one has, or may have.
  std::optional<Marks> marks_;
  std::vector<HolderId> remote_holder_ids_;
  bool holders_changed_ = false;
  bool real_file_changed_ = false;
  bool poll_everyone_ = false;
  bool poll_writers_ = false;

  FileIndex index_;
  Payloads payloads_;
  Resolution resolution_;
  std::vector<Pattern> batch_;
  std::vector<std::byte> sieve_;
};

}  // namespace pmembb
