#pragma once

#include "base/error.hpp"
#include "datatype/datatype.hpp"
#include "logstore/pool/extent.hpp"

namespace pmembb {

// A rank's view of a file. A position counts the bytes that the view shows.
class View {
 public:
  // All of the file, as bytes.
  View() = default;
  // Throws if the standard forbids it.
  View(int64_t displacement, MPI_Datatype etype, MPI_Datatype filetype, bool external, bool writable);

  bool external() const { return external_; }
  uint64_t etype_size() const { return etype_size_; }
  bool contiguous() const { return contiguous_; }
  bool empty() const { return size_ == 0; }

  // Throws if an access would end past the largest offset that a file can have.
  void check_range(uint64_t position, uint64_t bytes) const {
    if (position > size_ || bytes > size_ - position) refuse_range();
  }

  FileOffset offset_of(uint64_t position) const;
  // The position of the first etype that lies wholly at or after `offset`.
  uint64_t position_from(FileOffset offset) const;

  // Calls `visit` with the patterns of an access, in order, until it returns false.
  template <typename Visit>
  void walk(uint64_t position, uint64_t bytes, Visit&& visit) const {
    if (contiguous_) {
      if (bytes != 0) visit(Pattern{start_ + position, bytes});
      return;
    }
    tiles_.walk(static_cast<int64_t>(start_), position, bytes, [&](const Layout::Stretch& stretch) {
      const auto offset = static_cast<FileOffset>(stretch.offset);
      if (stretch.count > 1 && stretch.stride >= static_cast<int64_t>(stretch.length)) {
        return visit(Pattern{offset, stretch.length, static_cast<uint64_t>(stretch.stride), stretch.count});
      }
      for (uint64_t i = 0; i < stretch.count; ++i) {
        if (!visit(Pattern{offset + i * stretch.stride, stretch.length})) return false;
      }
      return true;
    });
  }

 private:
  [[noreturn]] void refuse_range() const;

  FileOffset start_ = 0;
  uint64_t etype_size_ = 1;
  uint64_t size_ = INT64_MAX;
  bool external_ = false;
  bool contiguous_ = true;
  bool only_one_tile_ = false;
  Layout tiles_;
};

}  // namespace pmembb
