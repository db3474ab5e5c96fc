#include "logstore/pool/format.hpp"

#include <bit>

namespace pmembb {

Geometry::Geometry(uint64_t pool_size)
    : size(pool_size),
      segment_size(std::clamp(std::bit_floor(size / 512), 32 * kKiB, 16 * kMiB)),
      file_count(std::clamp<uint64_t>(size / (256 * kKiB), 16, 4096)),
      files(cell(kCellCount)),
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
