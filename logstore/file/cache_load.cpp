#include "logstore/file/cache_load.hpp"

#include <thread>

#include "logstore/file/marks.hpp"

namespace pmembb {
namespace {

// A bijection in which every bit of the result depends on all of the argument's.
uint64_t scrambled(uint64_t word) {
  for (int round = 0; round < 3; ++round) word = (word ^ word >> 32) * 0x9e3779b97f4a7c15;
  return word;
}

// A file that has just changed could change again within the same tick of its server's clock, and keep its version.
// Waiting that tick out, after having seen the version, rules this out whatever the clocks say.
bool outlast_tick(const RealFile& file, const RealFile::Version& version, const std::function<bool()>& proceed) {
  constexpr uint64_t kTimerTicks = kSecond / 50;
  const bool recent = version.changed + kLongestOwnChange > nanoseconds(CLOCK_REALTIME);
  const uint64_t end = nanoseconds() + (recent ? file.file_system().time_resolution + kTimerTicks : 0);
  for (; nanoseconds() < end; std::this_thread::sleep_for(std::chrono::nanoseconds(kTimerTicks / 4))) {
    if (!proceed()) return false;
  }
  return true;
}

void load_version(Pool& pool, const RealFile& file, const CacheKey& key, const Extent& chunks, bool wanted,
                  const std::function<bool()>& proceed) {
  file.revalidate();
  CacheWriter writer(pool, key, wanted);
  const CachedExtents present(pool, key.version);
  std::vector<std::byte> block(kMiB);
  for (FileOffset offset = chunks.first; (offset = present.first_missing(offset)) < chunks.end && proceed();) {
    const uint64_t size = std::min<uint64_t>(block.size(), chunks.end - offset);
    if (file.read(offset, block.data(), size) < size || writer.add(offset, std::span(block).first(size)) < size) return;
    offset += size;
  }
}

}  // namespace

uint64_t cache_key_of_file(const FileId& id) { return scrambled(scrambled(id.inode) + id.birth); }

CacheKey cache_key(const FileId& id, const RealFile::Version& version) {
  const uint64_t file = cache_key_of_file(id);
  uint64_t digest = file;
  for (const uint64_t word : {version.size, version.modified, version.changed}) digest = scrambled(digest + word);
  return {file, digest | 1};
}

Extent share_of(const Extent& whole, uint64_t index, uint64_t count) {
  const uint64_t size = round_up(divide_up(whole.size(), count), CacheLayout::kChunk);
  return whole & Extent{whole.first + index * size, whole.first + (index + 1) * size};
}

// Bytes that are read while the file changes are kept under a version that it will never have again.
CacheKey load_into_cache(Pool& pool, const RealFile& file, const Extent& extent, bool wanted,
                         const std::function<bool()>& proceed) {
  file.revalidate();
  RealFile::Version version = file.version();
  for (int tries = 3; tries > 0; --tries) {
    const CacheKey key = cache_key(file.id(), version);
    const Extent chunks{round_down(extent.first, CacheLayout::kChunk),
                        std::min(round_up(extent.end, CacheLayout::kChunk), version.size)};
    if (extent.empty() || !outlast_tick(file, version, proceed)) return key;
    if (file.version() == version) load_version(pool, file, key, chunks, wanted, proceed);
    if (const RealFile::Version loaded = std::exchange(version, file.version()); loaded == version) return key;
  }
  throw Error(Cause::kFileInUse, "{} keeps changing", quote(file.path()));
}

}  // namespace pmembb
