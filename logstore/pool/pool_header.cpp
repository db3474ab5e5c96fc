#include "logstore/pool/pool_header.hpp"

#include <cstring>

#include "base/error.hpp"
#include "base/host.hpp"
#include "base/settings.hpp"
#include "base/system_call.hpp"

namespace pmembb {
namespace {

template <typename T>
T& at(const Medium& medium, LogOffset offset) {
  return *reinterpret_cast<T*>(medium.bytes().data() + static_cast<uint64_t>(offset));
}

// Going through a whole device takes minutes, so it is done in steps that show progress.
template <typename Visit>
bool all_steps(const Medium& medium, PoolFile& file, Visit&& visit) {
  constexpr uint64_t kStep = 16 * kMiB;
  for (uint64_t first = 0, size = medium.bytes().size(); first < size; first += kStep) {
    file.show_progress();
    if (!visit(first, std::min(first + kStep, size))) return false;
  }
  return true;
}

bool all_zeros(const Medium& medium, PoolFile& file) {
  return all_steps(medium, file, [bytes = medium.bytes().data()](uint64_t first, uint64_t end) {
    return bytes[first] == std::byte{0} && std::memcmp(bytes + first, bytes + first + 1, end - first - 1) == 0;
  });
}

void zero(Medium& medium, uint64_t first, uint64_t end) {
  std::memset(medium.bytes().data() + first, 0, end - first);
  medium.flush(medium.bytes().data() + first, end - first);
  medium.fence();
}

// Before anything else makes the medium look foreign.
void mark_unfinished(Medium& medium) {
  auto& header = at<PoolHeader>(medium, LogOffset{0});
  header.magic = kUnfinishedMagic;
  medium.persist(header);
}

}  // namespace

std::optional<Geometry> read_header(const Medium& medium, PoolFile& file) {
  const std::string& path = file.path();
  if (medium.bytes().size() >= kSmallestPool) {
    const PoolHeader header = at<PoolHeader>(medium, LogOffset{0});
    if (header.magic == kUnfinishedMagic) return std::nullopt;
    if (header.magic == kPoolMagic) {
      if (header.version < 1 || header.version > kFormatVersion) {
        throw Error(Cause::kBadFile, "{} is a pool of format {}, and this release of pmembb reads formats 1 to {}",
                    quote(path), header.version, kFormatVersion);
      }
      const Shape shape = header.version == 1 ? Shape::of_format_1(header.size) : header.shape;
      if (header.checksum != header.expected_checksum() || header.size < kSmallestPool ||
          header.size > medium.bytes().size() || !shape.suits(header.size)) {
        throw Error(Cause::kIo, "the pool {} has a damaged header, or was cut short", quote(path));
      }
      if (const uint64_t unknown = header.required_features & ~PoolHeader::kKnownFeatures;
          header.version > 1 && unknown != 0) {
        throw Error(Cause::kBadFile, "the pool {} uses features ({:#x}) that need a later release of pmembb",
                    quote(path), unknown);
      }
      return Geometry(header.size, shape);
    }
  }
  if (all_zeros(medium, file)) return std::nullopt;
  throw Error(Cause::kBadFile, "{} holds data that is not a pmembb pool; 'pmembb format --wipe' would erase it",
              quote(path));
}

void migrate(Medium& medium, const Geometry& geometry, const std::string& path, bool alone) {
  auto& stored = at<PoolHeader>(medium, LogOffset{0});
  if (stored.version == kFormatVersion && (stored.optional_features & ~PoolHeader::kKnownFeatures) == 0) return;
  if (!alone)
    throw Error(Cause::kFileInUse, "a running job of another release of pmembb uses the pool {}", quote(path));
  PoolHeader header = stored;
  if (header.version == 1) {
    // Format 1 ignores these bytes. Its logs are all deferred, and have the zero that says so.
    header.shape = geometry.shape();
    header.required_features = header.optional_features = 0;
    stored = header;
  }
  header.version = kFormatVersion;
  header.checksum = header.expected_checksum();
  // One store changes the version with the checksum, after the fields that they cover in the same cache line.
  uint64_t version_and_checksum = 0;
  std::memcpy(&version_and_checksum, &header.version, sizeof version_and_checksum);
  at<Word>(medium, LogOffset{offsetof(PoolHeader, version)}) = version_and_checksum;
  stored.optional_features = header.optional_features & PoolHeader::kKnownFeatures;
  medium.persist(stored);
}

bool is_unfinished(const PoolFile& file) {
  Magic magic{};
  const ssize_t size = retrying([&] { return pread(file.descriptor().get(), &magic, sizeof magic, 0); });
  return size == sizeof magic && magic == kUnfinishedMagic;
}

void format(Medium& medium, const Geometry& geometry, PoolFile& file) {
  const auto tables_end = static_cast<uint64_t>(geometry.paths);
  for (uint64_t offset = 0; offset < tables_end; offset += kHugePage) {
    if (!medium.reserve(medium.bytes().subspan(offset, std::min(kHugePage, geometry.size - offset)))) {
      throw Error::system("cannot create", file.path(), ENOSPC);
    }
  }
  mark_unfinished(medium);
  zero(medium, sizeof(Magic), tables_end);
  for (uint32_t slot = 0; slot < geometry.file_count; ++slot) at<FileEntry>(medium, geometry.file(slot)).token = 0;
  for (uint32_t index = 0; index < geometry.segment_count; ++index) {
    at<SegmentEntry>(medium, geometry.entry(index)).token = 0;
  }
  auto& header = at<PoolHeader>(medium, LogOffset{0});
  header.version = kFormatVersion;
  header.id = random_word();
  header.size = geometry.size;
  header.owner = geteuid();
  header.shape = geometry.shape();
  header.checksum = header.expected_checksum();
  medium.flush(&header, tables_end);
  medium.fence();  // The tables before the magic that declares them valid.

  header.magic = kPoolMagic;
  medium.persist(header);
}

void wipe(Medium& medium, PoolFile& file) {
  if (medium.bytes().size() < kSmallestPool) {
    throw Error(Cause::kNoSpace, "{} holds only {}", quote(file.path()), format_bytes(medium.bytes().size()));
  }
  mark_unfinished(medium);
  all_steps(medium, file, [&](uint64_t first, uint64_t end) {
    return zero(medium, std::max<uint64_t>(first, sizeof(Magic)), end), true;
  });
}

}  // namespace pmembb
