#include "logstore/pool/pool_header.hpp"

#include <cstring>

#include "base/error.hpp"
#include "base/host.hpp"
#include "base/settings.hpp"

namespace pmembb {
namespace {

template <typename T>
T& at(const Medium& medium, LogOffset offset) {
  return *reinterpret_cast<T*>(medium.bytes().data() + static_cast<uint64_t>(offset));
}

bool all_zeros(std::span<const std::byte> bytes) {
  return bytes[0] == std::byte{0} && std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0;
}

void zero(Medium& medium, uint64_t first, uint64_t end) {
  std::memset(medium.bytes().data() + first, 0, end - first);
  medium.flush(medium.bytes().data() + first, end - first);
  medium.fence();
}

}  // namespace

std::optional<uint64_t> read_header(const Medium& medium, const std::string& path) {
  if (medium.bytes().size() >= kSmallestPool) {
    const PoolHeader header = at<PoolHeader>(medium, LogOffset{0});
    if (header.magic == kUnfinishedMagic) return std::nullopt;
    if (header.magic == kPoolMagic) {
      if (header.version != kFormatVersion) {
        throw Error(Cause::kBadFile, "{} is a pool of format {}, and this release of pmembb reads only format {}",
                    quote(path), header.version, kFormatVersion);
      }
      if (header.checksum != header.expected_checksum() || header.size < kSmallestPool ||
          header.size > medium.bytes().size()) {
        throw Error(Cause::kIo, "the pool {} has a damaged header, or was cut short", quote(path));
      }
      return header.size;
    }
  }
  if (all_zeros(medium.bytes())) return std::nullopt;
  throw Error(Cause::kBadFile, "{} holds data that is not a pmembb pool; 'pmembb format --wipe' would erase it",
              quote(path));
}

bool is_unfinished(const PoolFile& file) {
  Magic magic{};
  return pread(file.descriptor().get(), &magic, sizeof magic, 0) == sizeof magic && magic == kUnfinishedMagic;
}

void format(Medium& medium, const Geometry& geometry, const std::string& path) {
  const auto tables_end = static_cast<uint64_t>(geometry.paths);
  for (uint64_t offset = 0; offset < tables_end; offset += kHugePage) {
    if (!medium.reserve(medium.bytes().subspan(offset, std::min(kHugePage, geometry.size - offset)))) {
      throw Error::system("cannot create", path, ENOSPC);
    }
  }
  auto& header = at<PoolHeader>(medium, LogOffset{0});
  header.magic = kUnfinishedMagic;
  medium.persist(header);  // Before anything else makes the medium look foreign.

  zero(medium, sizeof(Magic), tables_end);
  for (uint32_t slot = 0; slot < geometry.file_count; ++slot) at<FileEntry>(medium, geometry.file(slot)).token = 0;
  for (uint32_t index = 0; index < geometry.segment_count; ++index) {
    at<SegmentEntry>(medium, geometry.entry(index)).token = 0;
  }
  header.version = kFormatVersion;
  header.id = random_word();
  header.size = geometry.size;
  header.owner = geteuid();
  header.checksum = header.expected_checksum();
  medium.flush(&header, tables_end);
  medium.fence();  // The tables before the magic that vouches for them.

  header.magic = kPoolMagic;
  medium.persist(header);
}

void wipe(Medium& medium) { zero(medium, 0, medium.bytes().size()); }

}  // namespace pmembb
