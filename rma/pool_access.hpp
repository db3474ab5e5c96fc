#pragma once

#include <string>
#include <string_view>

#include "logstore/pool/pool.hpp"

namespace pmembb {

// What another node wants of this one's pool: a read, or with a size of 0 an addition to a word of a cell.
struct PoolAccess {
  // The token of the log to be read, or the amount to add. Token 0 reads zeros, which serve to measure a link.
  uint64_t operand = 0;
  LogOffset offset{};
  uint64_t size = 0;
};

// Bytes that lie in the pool, or a copy.
struct AccessedBytes {
  std::string_view in_pool;
  std::string copy;
  // Where `in_pool` is in the pool's file, if the kernel can send its pages without copying them.
  const Descriptor* file = nullptr;
  uint64_t offset = 0;

  std::string_view view() const { return in_pool.empty() ? copy : in_pool; }
};

// Returns the bytes read, or the word's old value. A reader must name a log by its random token, and sees zeros in
// place of any other log's entries and records. The version of a CacheKey serves as the token of cached bytes.
// Throws if the access is none that a process of the job would make.
AccessedBytes serve_access(Pool& pool, const PoolAccess& access);

}  // namespace pmembb
