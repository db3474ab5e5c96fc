#include "logstore/file/striping.hpp"

#include <linux/limits.h>
#include <sys/ioctl.h>
#include <sys/xattr.h>

#include <algorithm>

#include "base/bytes.hpp"
#include "base/units.hpp"

namespace pmembb {
namespace {

// Lustre's interface to user programs. Debian has no package with its headers.
constexpr int kWithoutLayout = O_NOCTTY | O_ASYNC;  // O_LOV_DELAY_CREATE
constexpr auto kSetLayout = _IOW('f', 154, long);   // LL_IOC_LOV_SETSTRIPE
constexpr uint64_t kUnitStep = 64 * kKiB;
constexpr uint64_t kMostStripes = 2000;

constexpr uint32_t kPlainMagic = 0x0bd10bd0;
constexpr uint32_t kPlainInPoolMagic = 0x0bd30bd0;
constexpr uint32_t kCompositeMagic = 0x0bd60bd0;
constexpr uint32_t kExtendsPrevious = 0x40;  // LCME_FL_EXTENSION

struct Layout {  // lov_user_md_v1, with which lov_user_md_v3 begins too.
  uint32_t magic = kPlainMagic;
  uint32_t pattern = 0;
  std::array<uint64_t, 2> object{};
  uint32_t unit = 0;
  uint16_t factor = 0;
  uint16_t first_server = UINT16_MAX;  // Any.
};

struct CompositeLayout {  // lov_comp_md_v1, which its entries follow.
  uint32_t magic;
  std::array<uint16_t, 5> unused;
  uint16_t entry_count;
  std::array<uint64_t, 2> more_unused;
};

struct CompositeEntry {  // lov_comp_md_entry_v1
  uint32_t id;
  uint32_t flags;
  Extent extent;
  uint32_t layout_offset;
  std::array<uint32_t, 5> unused;
};

static_assert(sizeof(Layout) == 32 && sizeof(CompositeLayout) == 32 && sizeof(CompositeEntry) == 48);

// Zeros for what is not there.
template <typename T>
T object_at(std::string_view bytes, size_t offset) {
  return object_from<T>(bytes.substr(std::min(offset, bytes.size())));
}

// A component that nobody has written to may leave its figures to the file system.
Striping::Component component_of(const Layout& layout, FileOffset end) {
  const uint64_t targets = layout.factor > kMostStripes ? Striping::kAllTargets : std::max<uint64_t>(layout.factor, 1);
  return {std::min(end, kEndOfLog), layout.unit >= kPage ? layout.unit : kMiB, targets};
}

}  // namespace

Striping Striping::parse(uint64_t block_size, std::string_view bytes) {
  Striping striping{block_size};
  const auto head = object_at<CompositeLayout>(bytes, 0);
  if (head.magic == kPlainMagic || head.magic == kPlainInPoolMagic) {
    striping.components[0] = component_of(object_at<Layout>(bytes, 0), kEndOfLog);
  }
  Component* last = nullptr;
  for (size_t i = 0; head.magic == kCompositeMagic && i < head.entry_count && last != &striping.components.back();
       ++i) {
    const auto entry = object_at<CompositeEntry>(bytes, sizeof head + i * sizeof(CompositeEntry));
    if (entry.extent.first != (last != nullptr ? last->end : 0)) break;  // The next mirror begins.
    if (last != nullptr && (entry.flags & kExtendsPrevious) != 0) {
      last->end = std::min(entry.extent.end, kEndOfLog);
    } else {
      last = last != nullptr ? last + 1 : striping.components.data();
      *last = component_of(object_at<Layout>(bytes, entry.layout_offset), entry.extent.end);
    }
  }
  if (last != nullptr) last->end = kEndOfLog;
  return striping;
}

Striping Striping::of(const RealFile& file) {
  if (!file.file_system().locks_by_target) return {file.block_size()};
  std::string bytes(XATTR_SIZE_MAX, '\0');
  bytes.resize(std::max<ssize_t>(fgetxattr(file.descriptor().get(), "lustre.lov", bytes.data(), bytes.size()), 0));
  return parse(file.block_size(), bytes);
}

bool create_striped(const std::string& path, mode_t mode, uint64_t unit, uint64_t factor) {
  // A file that is closed without a layout gets the default one when it is next opened for writing.
  const Descriptor file = Descriptor::open(path, O_WRONLY | O_CREAT | O_EXCL | kWithoutLayout, mode);
  Layout layout{.unit = static_cast<uint32_t>(unit % kUnitStep == 0 && unit <= UINT32_MAX ? unit : 0),
                .factor = static_cast<uint16_t>(std::min(factor, kMostStripes))};
  if (file) ioctl(file.get(), kSetLayout, &layout);
  return static_cast<bool>(file);
}

}  // namespace pmembb
