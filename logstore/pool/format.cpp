#include "logstore/pool/format.hpp"

#include <bit>

namespace pmembb {

Shape Shape::of_format_1(uint64_t pool_size) {
  return {static_cast<uint32_t>(std::clamp(std::bit_floor(pool_size / 512), 32 * kKiB, 16 * kMiB)), 512};
}

Shape Shape::of(uint64_t pool_size, bool staging) {
  Shape shape = of_format_1(pool_size);
  if (staging) shape.segment_size = std::min<uint64_t>(shape.segment_size, pool_size > 32 * kGiB ? kHugePage : kMiB);
  shape.cell_count = std::clamp<uint64_t>(pool_size / (4 * kKiB), shape.cell_count, 16384);
  return shape;
}

bool Shape::suits(uint64_t pool_size) const {
  const Shape largest = of(pool_size);
  return std::has_single_bit(segment_size) && segment_size >= 32 * kKiB && segment_size <= largest.segment_size &&
         cell_count <= largest.cell_count;
}

Geometry::Geometry(uint64_t pool_size, const Shape& shape)
    : size(pool_size),
      segment_size(shape.segment_size),
      cell_count(shape.cell_count),
      file_count(std::clamp<uint64_t>(size / (256 * kKiB), 16, kMostFiles)),
      files(cell(cell_count)),
      entries(file(file_count)),
      zones(entry(size / segment_size)),
      backing(zones + (size / segment_size + kCacheLine)) {  // The zones need about half a byte a segment.
  const auto align = [](LogOffset offset, uint64_t unit) {
    return LogOffset{round_up(static_cast<uint64_t>(offset), unit)};
  };
  paths = align(backing + divide_up(size, kHugePage), kPage);
  segments = align(path(file_count), std::min(segment_size, kHugePage));
  segment_count = (size - static_cast<uint64_t>(segments)) / segment_size;
}

}  // namespace pmembb
