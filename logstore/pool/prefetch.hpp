#pragma once

#include "logstore/pool/format.hpp"

namespace pmembb {

// Asks for the cache lines of a range, which need not be mapped. The processor's own prefetching stops at the end of
// each page, and cannot look past a fence or a reading of the clock into the program's next call.
template <bool kToWrite>
void prefetch(const std::byte* start, uint64_t size) {
  for (uint64_t done = 0; done < size; done += kCacheLine) __builtin_prefetch(start + done, kToWrite);
}

}  // namespace pmembb
