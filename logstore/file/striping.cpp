#include "logstore/file/striping.hpp"

#include <sys/ioctl.h>

#include <algorithm>
#include <array>

#include "base/descriptor.hpp"
#include "base/units.hpp"

namespace pmembb {
namespace {

// Lustre's interface to user programs. Debian has no package with its headers.
constexpr int kWithoutLayout = O_NOCTTY | O_ASYNC;  // O_LOV_DELAY_CREATE
constexpr auto kSetLayout = _IOW('f', 154, long);   // LL_IOC_LOV_SETSTRIPE
constexpr uint64_t kUnitStep = 64 * kKiB;
constexpr uint64_t kMostStripes = 2000;

struct Layout {  // lov_user_md_v1
  uint32_t magic = 0x0bd10bd0;
  uint32_t pattern = 0;
  std::array<uint64_t, 2> object{};
  uint32_t unit = 0;
  uint16_t factor = 0;
  uint16_t first_server = UINT16_MAX;  // Any.
};

}  // namespace

bool create_striped(const std::string& path, mode_t mode, uint64_t unit, uint64_t factor) {
  // A file that is closed without a layout gets the default one when it is next opened for writing.
  const Descriptor file = Descriptor::open(path, O_WRONLY | O_CREAT | O_EXCL | kWithoutLayout, mode);
  Layout layout{.unit = static_cast<uint32_t>(unit % kUnitStep == 0 && unit <= UINT32_MAX ? unit : 0),
                .factor = static_cast<uint16_t>(std::min(factor, kMostStripes))};
  if (file) ioctl(file.get(), kSetLayout, &layout);
  return static_cast<bool>(file);
}

}  // namespace pmembb
