#include "logstore/file/striping.hpp"

#include <gmock/gmock.h>

#include "base/bytes.hpp"
#include "base/units.hpp"

namespace pmembb {
namespace {

using Component = Striping::Component;

struct Stated {
  FileOffset first;
  FileOffset end;
  uint32_t unit;
  uint16_t targets;
  uint32_t flags = 0;
};

std::string plain(uint32_t unit, uint16_t targets, uint32_t magic = 0x0bd10bd0) {
  return pack(magic, uint32_t{1}, std::array<uint64_t, 2>{}, unit, targets, uint16_t{0});
}

std::string composite(const std::vector<Stated>& parts) {
  std::string head = pack(uint32_t{0x0bd60bd0}, std::array<uint16_t, 5>{}, static_cast<uint16_t>(parts.size()),
                          std::array<uint64_t, 2>{});
  std::string layouts;
  for (const Stated& part : parts) {
    const auto offset = static_cast<uint32_t>(32 + 48 * parts.size() + layouts.size());
    head += pack(uint32_t{1}, part.flags, part.first, part.end, offset, std::array<uint32_t, 5>{});
    layouts += plain(part.unit, part.targets);
  }
  return head + layouts;
}

std::vector<Component> components_of(std::string_view bytes) {
  const Striping striping = Striping::parse(kPage, bytes);
  return {striping.components.begin(), std::ranges::find(striping.components, Component{})};
}

TEST(Striping, ReadsAPlainLayoutInOrOutOfAPool) {
  for (const uint32_t magic : {0x0bd10bd0, 0x0bd30bd0}) {
    EXPECT_THAT(components_of(plain(4 * kMiB, 12, magic)), testing::ElementsAre(Component{kEndOfLog, 4 * kMiB, 12}));
  }
}

TEST(Striping, ReadsAProgressiveLayoutWhoseLastPartIsNotChosenYet) {
  EXPECT_THAT(
      components_of(composite({{0, kMiB, kMiB, 0}, {kMiB, kGiB, kMiB, 4}, {kGiB, UINT64_MAX, 4 * kMiB, UINT16_MAX}})),
      testing::ElementsAre(Component{kMiB, kMiB, 1}, Component{kGiB, kMiB, 4},
                           Component{kEndOfLog, 4 * kMiB, Striping::kAllTargets}));
}

TEST(Striping, TakesTheFirstMirrorAndAddsExtensionsToWhatTheyExtend) {
  const std::string bytes = composite(
      {{0, kMiB, kMiB, 2}, {kMiB, kGiB, 64 * kMiB, 0, 0x40}, {kGiB, UINT64_MAX, kMiB, 8}, {0, UINT64_MAX, kMiB, 3}});
  EXPECT_THAT(components_of(bytes), testing::ElementsAre(Component{kGiB, kMiB, 2}, Component{kEndOfLog, kMiB, 8}));
}

TEST(Striping, CoversTheWholeFileOrNoneOfItWhereverTheLayoutIsCutShort) {
  std::vector<Stated> many;
  many.reserve(20);
  for (uint64_t part = 0; part < 20; ++part) many.push_back({part * kGiB, (part + 1) * kGiB, kMiB, 2});
  const std::string bytes = composite(many);
  for (size_t size = 0; size <= bytes.size(); ++size) {
    const std::vector<Component> components = components_of(std::string_view(bytes).substr(0, size));
    EXPECT_TRUE(components.empty() || components.back().end == kEndOfLog) << size;
    for (const Component& component : components) EXPECT_TRUE(component.unit != 0 && component.targets != 0) << size;
  }
  EXPECT_EQ(components_of(bytes).size(), 8);
  EXPECT_TRUE(components_of(plain(kMiB, 2, 0x0bd70bd0)).empty());
}

}  // namespace
}  // namespace pmembb
