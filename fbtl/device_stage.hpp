#pragma once

#include <array>

#include "base/units.hpp"
#include "fbtl/accelerator.hpp"

namespace pmembb {

// Pinned host memory through which one access moves a device's bytes. It is a ring of slots, so that the device can
// work on some while the host works on another. Pinning is slow, so each stage passes its ring on to a later one.
// Not thread-safe.
class DeviceStage {
 public:
  enum class Direction { kToHost, kToDevice };

  static constexpr size_t kSlots = 4;
  static constexpr uint64_t kSlotSize = kMiB;

  DeviceStage(Accelerator& accelerator, Direction direction) : accelerator_(accelerator), direction_(direction) {}
  DeviceStage(const DeviceStage&) = delete;
  // No copy outlasts it, since the program may then free its buffer.
  ~DeviceStage();

  // The host memory that stands for the front of a piece of the program's buffer, in whole elements of `unit` bytes.
  // That is the piece itself if it lies on the host. Otherwise it is a part of the current slot, or empty if the slot
  // lacks room, and its copy starts in a later call. A piece stays whole if it fits a slot and lies in one allocation.
  std::span<std::byte> stand_in(std::byte* piece, uint64_t length, uint64_t unit);
  // Leaves the last `bytes` of the latest stand-in out of its copy.
  void shorten(uint64_t bytes);

  size_t slot() const { return slot_; }
  // Starts this slot's copies and goes on to the next slot. Returns once that one's earlier copies are done.
  void advance();
  // Returns once all copies are done.
  void finish();

 private:
  struct Ring;
  // Addresses that are all the host's, or all in one allocation.
  struct Place {
    uintptr_t first;
    uintptr_t end;
    bool on_device;
  };
  // A copy that has not started, and so can still grow. It ends where the slot's free room begins.
  struct Run {
    std::byte* device;
    uint64_t length;
  };

  void locate(std::byte* piece, uint64_t length);
  std::byte* join_run(std::byte* piece, uint64_t length);
  std::byte* free_room() const;
  void start_run();
  void wait();

  Accelerator& accelerator_;
  const Direction direction_;
  Ring* ring_ = nullptr;  // Until a piece is found on the device.
  Place place_{};         // Of the last piece, so that its neighbours need not be looked up.
  Run run_{};             // It lies within that place.
  size_t slot_ = 0;
  uint64_t used_ = 0;                   // Of that slot.
  std::array<bool, kSlots> awaited_{};  // Whether a slot has copies that may not be done.
};

}  // namespace pmembb
