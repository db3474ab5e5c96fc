// What a file must hold, kept in memory, and the views through which it is read and written.
#pragma once

#include <algorithm>
#include <vector>

#include "tests/support/file.hpp"

namespace pmembb::test {

// Tiles of `period` bytes, each showing the same blocks.
struct View {
  int displacement = 0;
  std::vector<int> starts = {0};
  std::vector<int> lengths = {1 << 30};
  int period = 1 << 30;

  int TileBytes() const {
    int bytes = 0;
    for (const int length : lengths) bytes += length;
    return bytes;
  }

  Type Filetype() const {
    const Type blocks(MPI_Type_indexed, starts.size(), lengths.data(), starts.data(), MPI_BYTE);
    return Type(MPI_Type_create_resized, blocks, 0, period);
  }

  // An offset of the view that is within a tile of this byte of the file.
  int OffsetNear(int byte) const { return std::max<long>(0, byte - displacement) * TileBytes() / period; }

  // Calls visit(byte of the file, length) for each piece of the `size` bytes at an offset of the view.
  void ForEachPiece(int offset, int size, const auto& visit) const {
    int skip = offset % TileBytes();
    for (std::size_t tile = offset / TileBytes(); size > 0; ++tile) {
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
  const Bytes& content() const { return content_; }

  // Returns the data to write. It depends only on the stamp and on the place in the file, so that the ranks of one
  // collective write may overlap: they agree on what goes there.
  Bytes Write(const View& view, int offset, int size, std::uint64_t stamp) {
    Bytes data;
    view.ForEachPiece(offset, size, [&](std::size_t byte, int length) {
      const Bytes piece = Pattern(stamp, length, byte);
      Overwrite(content_, byte, piece);
      data += piece;
    });
    return data;
  }

  Bytes Read(const View& view, int offset, int size) const {
    Bytes data;
    view.ForEachPiece(offset, size, [&](std::size_t byte, int length) {
      if (byte < content_.size()) data.append(content_, byte, length);
    });
    return data;
  }

  void Resize(std::size_t size) { content_.resize(size); }

 private:
  Bytes content_;
};

}  // namespace pmembb::test
