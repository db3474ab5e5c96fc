#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

namespace pmembb {

// How the bytes of a basic datatype change on their way to external32. The default is not at all.
struct Element {
  enum Kind : uint8_t { kRaw, kSigned, kUnsigned, kLongDouble };

  Kind kind = kRaw;
  uint8_t size = 1;  // Of one number; a complex has two.
  uint8_t external_size = 1;

  bool operator==(const Element&) const = default;
};

// The bytes of a datatype, in the order of its type map, as nested loops. Its memory follows the type's constructors,
// not the number of blocks that they make. Immutable once it is shared.
class Layout {
 public:
  // `count` stretches of `length` bytes, `stride` apart.
  struct Stretch {
    int64_t offset;
    uint64_t length;
    int64_t stride;
    uint64_t count;
    Element element;
  };

  uint64_t size() const { return size_; }
  // Whether the bytes are one stretch, in order.
  bool is_contiguous() const { return blocks_.size() == 1 && blocks_[0].count == 1 && !blocks_[0].inner; }

  void append(const Stretch& stretch);
  // Appends `count` copies of `inner`, `stride` apart.
  void append(int64_t offset, uint64_t count, int64_t stride, const std::shared_ptr<const Layout>& inner);

  // Calls `visit` with the stretches that hold `bytes` bytes from the `skip`th on, until it returns false.
  template <typename Visit>
  bool walk(int64_t base, uint64_t skip, uint64_t bytes, Visit&& visit) const;

 private:
  struct Block : Stretch {
    std::shared_ptr<const Layout> inner;  // Of each repetition, whose `length` is then its size.
    uint64_t before;                      // The bytes of earlier blocks.
  };

  std::vector<Block> blocks_;
  uint64_t size_ = 0;
};

template <typename Visit>
bool Layout::walk(int64_t base, uint64_t skip, uint64_t bytes, Visit&& visit) const {
  if (bytes == 0) return true;
  auto block = std::ranges::upper_bound(blocks_, skip, {}, &Block::before) - 1;
  for (skip -= block->before; bytes != 0; ++block, skip = 0) {
    uint64_t index = skip / block->length;
    for (skip %= block->length; index < block->count && bytes != 0; skip = 0) {
      const int64_t offset = base + block->offset + static_cast<int64_t>(index) * block->stride;
      const uint64_t length = std::min(bytes, block->length - skip);
      const bool whole = length == block->length && !block->inner;
      const uint64_t count = whole ? std::min(block->count - index, bytes / length) : 1;
      const bool more =
          block->inner
              ? block->inner->walk(offset, skip, length, visit)
              : visit(Stretch{offset + static_cast<int64_t>(skip), length, block->stride, count, block->element});
      if (!more) return false;
      index += count;
      bytes -= count * length;
    }
  }
  return true;
}

}  // namespace pmembb
