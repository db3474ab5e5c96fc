// The random choices of an episode. Every rank makes all of them, so every rank knows what the others do.
#pragma once

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <random>
#include <vector>

namespace pmembb::test {

// Uses no standard distribution, so that a seed means the same with every C++ library.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}

  int below(int limit) { return static_cast<int>(engine_() % limit); }
  bool one_in(int times) { return below(times) == 0; }

  // From 1 to 2^bits, with each order of magnitude about as likely as the next.
  int magnitude(int bits) { return 1 + below(2 << below(bits)); }

  const auto& pick(const auto& choices) { return choices[below(std::size(choices))]; }

  // `count` different numbers below `limit`, in any order.
  std::vector<int> sample_of(int count, int limit) {
    std::vector<int> sample;
    while (std::ssize(sample) < count) {
      const int number = below(limit);
      if (std::ranges::count(sample, number) == 0) sample.push_back(number);
    }
    return sample;
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace pmembb::test
