#pragma once

#include <array>
#include <functional>
#include <vector>

#include "logstore/file/buffered_file.hpp"
#include "logstore/file/write_batch.hpp"
#include "logstore/index/payloads.hpp"

namespace pmembb {

inline constexpr uint64_t kDefaultBlockSize = 4 * kMiB;

// Writes the latest logged bytes of a range to the real file, a block at a time, while the next block's remote bytes
// arrive. It touches no other byte. Its memory is about three blocks. The caller holds the holders' drain locks.
class RangeWriter {
 public:
  // Asked before each contiguous write. Returning false ends the work there.
  using Gate = std::function<bool(const Extent&)>;

  RangeWriter(BufferedFile& file, FileIndex& index, uint64_t block_size = kDefaultBlockSize)
      : file_(file), index_(index), block_size_(block_size), blocks_{Block(index), Block(index)} {}

  // Writes what lies in `stripes` of the range. Returns the offset below which that is done.
  FileOffset write(const Extent& range, const Gate& gate, const Pattern& stripes = {0, kEndOfLog});
  // The same for a range that may be too much for the index at once. It makes the range the index's scope, and calls
  // `refresh` whenever the index needs that.
  FileOffset write_in_steps(const Extent& range, const Gate& gate, const std::function<void()>& refresh,
                            const Pattern& stripes = {0, kEndOfLog});
  // From now on, bytes whose latest record is another node's are left to that node.
  void leave_out_other_nodes() { only_this_node_ = true; }
  bool has_fetched() const { return has_fetched_; }
  // To be called once the bytes have been written back. Throws if another thread was told of a failure to do so.
  void require_nothing_lost() const;

 private:
  struct Block {
    explicit Block(FileIndex& index) : payloads(index, false) {}
    Resolution resolution;
    Payloads payloads;
  };

  bool request(Block& block, Extent rest, const Pattern& stripes);
  void write_contiguous(const Block& block, std::span<const Piece> pieces);
  void send_batch();

  BufferedFile& file_;
  FileIndex& index_;
  const uint64_t block_size_;
  const uint64_t earlier_failures_ = file_.write_back_failures();
  bool only_this_node_ = false;
  bool has_fetched_ = false;  // From other nodes.
  std::array<Block, 2> blocks_;
  WriteBatch batch_;
  std::vector<iovec> parts_;
  std::vector<std::byte> gathered_;
};

}  // namespace pmembb
