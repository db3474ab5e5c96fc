#pragma once

#include "datatype/layout.hpp"
#include "fbtl/device_stage.hpp"

namespace pmembb {

// Fills the pieces of a buffer on a device, which takes one slot while the host fills the next. Pieces that lie on the
// host are filled in place. Not thread-safe.
class Upload {
 public:
  explicit Upload(Accelerator& accelerator) : stage_(accelerator, DeviceStage::Direction::kToDevice) {}

  // `fill` gets host memory as it would the piece, and returns how much of it it has filled. Only that much reaches the
  // device. False if that was not all.
  template <typename Fill>
  bool add(std::byte* piece, uint64_t length, const Element& element, Fill&& fill) {
    while (length != 0) {
      const std::span<std::byte> room = stage_.stand_in(piece, length, element.size);
      if (room.empty()) {
        stage_.advance();
      } else if (const uint64_t filled = fill(room.data(), room.size(), element); filled < room.size()) {
        stage_.shorten(room.size() - filled);
        return false;
      }
      piece += room.size();
      length -= room.size();
    }
    return true;
  }

  // Returns once all pieces are on the device.
  void finish() { stage_.finish(); }

 private:
  DeviceStage stage_;
};

}  // namespace pmembb
