#pragma once

#include <functional>

#include "logstore/file/real_file.hpp"
#include "logstore/pool/cache.hpp"

namespace pmembb {

CacheKey cache_key(const FileId& id, const RealFile::Version& version);
// The part of the key that all versions of a file share.
uint64_t cache_key_of_file(const FileId& id);

// The part of `whole` that number `index` of `count` processes loads.
Extent share_of(const Extent& whole, uint64_t index, uint64_t count);

// Copies what a file has of `extent` into the node's cache, for as long as there is room and `proceed` agrees. `wanted`
// is for CacheWriter. Returns the version that it has loaded.
CacheKey load_into_cache(Pool& pool, const RealFile& file, const Extent& extent, bool wanted,
                         const std::function<bool()>& proceed);

}  // namespace pmembb
