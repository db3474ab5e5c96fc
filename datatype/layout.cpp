#include "datatype/layout.hpp"

namespace pmembb {

void Layout::append(const Stretch& given) {
  Stretch next = given;
  if (next.length == 0 || next.count == 0) return;
  if (next.count == 1 || next.stride == static_cast<int64_t>(next.length)) {
    next = {next.offset, next.length * next.count, 0, 1, next.element};
  }
  const uint64_t before = size_;
  size_ += next.length * next.count;

  if (!blocks_.empty() && !blocks_.back().inner && blocks_.back().element == next.element) {
    Block& last = blocks_.back();
    if (last.count == 1 && next.count == 1 && next.offset == last.offset + static_cast<int64_t>(last.length)) {
      last.length += next.length;
      return;
    }
    const int64_t stride = last.count == 1 ? next.offset - last.offset : last.stride;
    if (last.length == next.length && next.offset == last.offset + static_cast<int64_t>(last.count) * stride &&
        (next.count == 1 || next.stride == stride)) {
      last.stride = stride;
      last.count += next.count;
      return;
    }
  }
  blocks_.push_back({next, nullptr, before});
}

void Layout::append(int64_t offset, uint64_t count, int64_t stride, const std::shared_ptr<const Layout>& inner) {
  if (count == 0 || inner->size() == 0) return;
  if (const Block& only = inner->blocks_[0]; inner->blocks_.size() == 1) {
    // A loop around a single loop is one loop, if either runs once or the outer continues the inner.
    const bool continues = count == 1 || stride == static_cast<int64_t>(only.count) * only.stride;
    if (only.count == 1 || continues) {
      const int64_t step = only.count == 1 ? stride : only.stride;
      if (only.inner) {
        append(offset + only.offset, count * only.count, step, only.inner);
      } else {
        append({offset + only.offset, only.length, step, count * only.count, only.element});
      }
      return;
    }
  }
  blocks_.push_back({{offset, inner->size(), stride, count, {}}, inner, size_});
  size_ += inner->size() * count;
}

}  // namespace pmembb
