#pragma once

#include "logstore/file/real_file.hpp"
#include "logstore/pool/format.hpp"

// A witness's checksum of one stretch of a real file.
namespace pmembb {

using Sample = WitnessEntry::Sample;

inline constexpr uint64_t kLongestSample = 4 * kKiB;

inline Extent extent_of(FileOffset offset, uint64_t summary) {
  return {offset, offset + std::min(summary >> 32, kLongestSample)};
}

inline void store(Sample& sample, FileOffset offset, std::span<const std::byte> bytes) {
  sample.summary = 0;  // First, so that a crash cannot leave the old checksum with the new offset.
  sample.offset = offset;
  sample.summary = bytes.size() << 32 | crc32c(bytes.data(), bytes.size());
}

inline bool summarizes(uint64_t summary, std::span<const std::byte> bytes) {
  return bytes.size() == summary >> 32 && crc32c(bytes.data(), bytes.size()) == static_cast<uint32_t>(summary);
}

// Fewer bytes at the end of the file.
inline std::vector<std::byte> read_extent(const RealFile& file, const Extent& extent) {
  std::vector<std::byte> bytes(extent.size());
  bytes.resize(file.read(extent.first, bytes.data(), bytes.size()));
  return bytes;
}

}  // namespace pmembb
