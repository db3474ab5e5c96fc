// What a file must hold, kept in memory, and the views through which it is read and written.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "tests/support/file.hpp"

namespace pmembb::test {

// Tiles of `period` bytes, each showing the same blocks.
struct View {
  int displacement = 0;
  std::vector<int> starts = {0};
  std::vector<int> lengths = {1 << 30};
  int period = 1 << 30;

  int tile_bytes() const {
    int bytes = 0;
    for (const int length : lengths) bytes += length;
    return bytes;
  }

  Type filetype() const {
    const Type blocks(MPI_Type_indexed, starts.size(), lengths.data(), starts.data(), MPI_BYTE);
    return Type(MPI_Type_create_resized, blocks, 0, period);
  }

  // An offset of the view that is within a tile of this byte of the file.
  int offset_near(int byte) const { return std::max<long>(0, byte - displacement) * tile_bytes() / period; }

  // Calls visit(byte of the file, length) for each piece of the `size` bytes at an offset of the view.
  void for_each_piece(int offset, int size, const auto& visit) const {
    int skip = offset % tile_bytes();
    for (std::size_t tile = offset / tile_bytes(); size > 0; ++tile) {
      for (std::size_t block = 0; block < starts.size(); ++block) {
        const int length = std::min(lengths[block] - skip, size);
        if (length > 0) visit(displacement + tile * period + starts[block] + skip, length);
        size -= std::max(0, length);
        skip = std::max(0, skip - lengths[block]);
      }
    }
  }
};

class ModelFile {
 public:
  explicit ModelFile(int seed) : first_stamp_(std::uint64_t{4096} * seed) {}

  const Bytes& content() const { return content_; }

  // Returns the data to write. It depends only on the step and on the place in the file, so that the ranks of one
  // collective write may overlap: they agree on what goes there.
  Bytes write(const View& view, int offset, int size, int step) {
    last_step_ = step;
    Bytes data;
    view.for_each_piece(offset, size, [&](std::size_t byte, int length) {
      const Bytes piece = noise(first_stamp_ + step, length, byte);
      overwrite(content_, byte, piece);
      data += piece;
    });
    return data;
  }

  // Whether a read returned the right bytes. If not, says whose data it found instead.
  testing::AssertionResult check(const View& view, int offset, int size, const Bytes& read) const {
    Bytes expected;
    view.for_each_piece(offset, size, [&](std::size_t byte, int length) {
      if (byte < content_.size()) expected.append(content_, byte, length);
    });
    testing::AssertionResult result = same(read, expected);
    if (result) return result;
    const std::size_t at = first_difference(read, expected);
    bool told = false;
    view.for_each_piece(offset + at, 4, [&](std::size_t byte, int length) {
      if (std::exchange(told, true)) return;
      result << "; byte " << byte << " of the file is from steps " << writer_count(byte, read.substr(at, length))
             << " instead of " << writer_count(byte, expected.substr(at, length));
    });
    return result;
  }

  void resize(std::size_t size) { content_.resize(size); }

 private:
  // The steps that could have put this sample at this byte of the file.
  std::string writer_count(std::size_t byte, const Bytes& sample) const {
    std::vector<int> steps;
    for (int step = 1; step <= last_step_ && !sample.empty(); ++step) {
      if (noise(first_stamp_ + step, sample.size(), byte) == sample) steps.push_back(step);
    }
    return testing::PrintToString(steps);
  }

  const std::uint64_t first_stamp_;
  int last_step_ = 0;
  Bytes content_;
};

}  // namespace pmembb::test
