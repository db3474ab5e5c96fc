#pragma once

#include <isa-l/crc.h>

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "base/test_build.hpp"

namespace pmembb {

// CRC32C without the final inversion, so that a result seeds the next piece.
inline uint32_t crc32c(const void* data, size_t size, uint32_t seed = ~0U) {
  return crc32_iscsi(static_cast<unsigned char*>(const_cast<void*>(data)), static_cast<int>(size), seed);
}

// Eight bytes that processes share. A store publishes all that the thread wrote before it to whoever loads the value.
// A load also stays after an earlier `add` or `replace` of another word, which x86 would ensure anyway.
class Word {
 public:
  Word() = default;
  Word(const Word& other) : value_(other) {}
  Word& operator=(const Word& other) { return *this = static_cast<uint64_t>(other); }
  Word& operator=(uint64_t value) {
    if constexpr (kTestBuild) before_shared_store();
    value_.store(value, std::memory_order_release);
    return *this;
  }
  operator uint64_t() const {
    if constexpr (kTestBuild) before_shared_load();
    return value_.load();
  }

  // Returns the old value.
  uint64_t add(int64_t amount) {
    if constexpr (kTestBuild) before_shared_store();
    return value_.fetch_add(amount);
  }
  bool replace(uint64_t expected, uint64_t value) {
    if constexpr (kTestBuild) before_shared_store();
    return value_.compare_exchange_strong(expected, value);
  }
  void raise(uint64_t value) {
    for (uint64_t seen = *this; seen < value && !value_.compare_exchange_weak(seen, value);) {
    }
  }

 private:
  std::atomic<uint64_t> value_ = 0;
};

// A 52-bit value with 12 check bits. One store changes both, so a crash cannot tear it, yet damage shows.
// A word of zeros is invalid.
class CheckedWord {
 public:
  static constexpr uint64_t kLargest = (uint64_t{1} << 52) - 1;

  CheckedWord& operator=(uint64_t value) {
    word_ = encode(value);
    return *this;
  }
  operator uint64_t() const { return word_ >> 12; }

  bool valid() const {
    const uint64_t word = word_;
    return word == encode(word >> 12);
  }

 private:
  static uint64_t encode(uint64_t value) { return value << 12 | (crc32c(&value, sizeof value) & 0xfff); }

  Word word_;
};

}  // namespace pmembb
