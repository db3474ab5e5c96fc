#pragma once

#include <cstdint>
#include <initializer_list>

namespace pmembb::simulation {

// The same numbers for the same seed, with any standard library.
class Dice {
 public:
  explicit Dice(uint64_t seed) : state_(seed) {}

  uint64_t word() {  // SplitMix64.
    uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
  }
  uint64_t below(uint64_t limit) { return word() % limit; }
  uint64_t between(uint64_t least, uint64_t most) { return least + below(most - least + 1); }
  bool one_in(uint64_t count) { return below(count) == 0; }
  // Below 2^bits, with each magnitude about as likely as any other.
  uint64_t magnitude(int bits) { return below(uint64_t{2} << below(bits)); }
  template <typename T>
  T among(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

 private:
  uint64_t state_;
};

}  // namespace pmembb::simulation
