#include "datatype/layout.hpp"

#include <gtest/gtest.h>

#include <random>
#include <span>
#include <utility>

namespace pmembb {
namespace {

struct Sample {
  std::shared_ptr<const Layout> layout;
  std::vector<int64_t> offsets;  // Of each byte.
};

// Small numbers, so that blocks often touch or continue each other and are merged.
Sample random_layout(std::mt19937& random, int depth) {
  auto layout = std::make_shared<Layout>();
  std::vector<int64_t> offsets;
  for (uint32_t blocks = 1 + random() % 3; blocks > 0; --blocks) {
    const int64_t offset = static_cast<int64_t>(random() % 9) - 2;
    const int64_t stride = static_cast<int64_t>(random() % 7) - 2;
    const uint64_t count = random() % 4;
    Sample part = depth > 0 ? random_layout(random, depth - 1) : Sample{nullptr, {0, 1}};
    if (depth > 0) {
      layout->append(offset, count, stride, part.layout);
    } else {
      part.offsets.resize(random() % 3);
      layout->append({offset, part.offsets.size(), stride, count, {}});
    }
    for (uint64_t copy = 0; copy < count; ++copy) {
      for (const int64_t inner : part.offsets) offsets.push_back(offset + static_cast<int64_t>(copy) * stride + inner);
    }
  }
  return {layout, offsets};
}

TEST(Layout, WalksAnyRangeOfItsBytesInOrder) {
  std::mt19937 random(1);
  for (int round = 0; round < 20000; ++round) {
    const Sample sample = random_layout(random, round % 3);
    ASSERT_EQ(sample.layout->size(), sample.offsets.size());
    const uint64_t skip = random() % (sample.offsets.size() + 1);
    const uint64_t bytes = random() % (sample.offsets.size() - skip + 1);
    std::vector<int64_t> walked;
    sample.layout->walk(0, skip, bytes, [&](const Layout::Stretch& stretch) {
      for (int64_t i = 0; std::cmp_less(i, stretch.count * stretch.length); ++i) {
        const auto length = static_cast<int64_t>(stretch.length);
        walked.push_back(stretch.offset + i / length * stretch.stride + i % length);
      }
      return true;
    });
    ASSERT_TRUE(std::ranges::equal(walked, std::span(sample.offsets).subspan(skip, bytes))) << round;
  }
}

TEST(Layout, AListOfEvenlySpacedBlocksIsOneStretch) {
  Layout layout;
  for (int64_t block = 0; block < 1000; ++block) layout.append({block * 24, 8, 0, 1, {}});
  int stretches = 0;
  layout.walk(0, 0, layout.size(), [&](const Layout::Stretch&) { return ++stretches > 0; });
  EXPECT_EQ(stretches, 1);
}

}  // namespace
}  // namespace pmembb
