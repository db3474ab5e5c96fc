#include "fbtl/device_stage.hpp"

#include <mutex>
#include <thread>
#include <vector>

#include "base/error.hpp"
#include "logstore/pool/format.hpp"

namespace pmembb {

// Never destroyed: a program may reset its device before MPI_Finalize, which leaves the queue's handles dangling.
struct DeviceStage::Ring {
  static constexpr uint64_t kSize = kSlots * kSlotSize;

  static Ring* take(Accelerator& accelerator) {
    if (const std::lock_guard lock(mutex); !spare.empty()) {
      Ring* ring = spare.back();
      spare.pop_back();
      return ring;
    }
    auto queue = accelerator.make_queue(kSlots);
    auto* memory = static_cast<std::byte*>(operator new(kSize, std::align_val_t{kPage}));
    accelerator.pin({memory, kSize});
    return new Ring{std::move(queue), memory};
  }

  void pass_on() {
    const std::lock_guard lock(mutex);
    spare.push_back(this);
  }

  std::unique_ptr<Accelerator::Queue> queue;  // With a marker for each slot.
  std::byte* memory;

  static inline std::mutex mutex;
  static inline auto& spare = *new std::vector<Ring*>;
};

DeviceStage::~DeviceStage() {
  if (ring_ == nullptr) return;
  run_ = {};  // The access has failed, if there is one.
  // A device that cannot be waited for may still write to the ring, so nobody else gets that.
  failure_of([&] {
    finish();
    ring_->pass_on();
  });
}

void DeviceStage::locate(std::byte* piece, uint64_t length) {
  start_run();
  const auto address = reinterpret_cast<uintptr_t>(piece);
  if (!accelerator_.copies(piece, length)) {
    place_ = {round_down(address, kPage), round_up(address + length, kPage), false};
    return;
  }
  if (ring_ == nullptr) ring_ = Ring::take(accelerator_);
  std::span<std::byte> allocation = accelerator_.allocation_of(piece);
  if (allocation.empty()) allocation = {piece, length};
  const auto first = reinterpret_cast<uintptr_t>(allocation.data());
  place_ = {first, first + allocation.size(), true};
}

std::span<std::byte> DeviceStage::stand_in(std::byte* piece, uint64_t length, uint64_t unit) {
  const auto address = reinterpret_cast<uintptr_t>(piece);
  if (address < place_.first || address + (place_.on_device ? unit : length) > place_.end) locate(piece, length);
  if (!place_.on_device) return {piece, length};
  // An element that runs past its allocation is left for the device to refuse.
  if (const uint64_t most = std::min(place_.end - address, kSlotSize); length > most)
    length = std::max(round_down(most, unit), unit);
  if (std::byte* joined = join_run(piece, length)) return {joined, length};
  if (used_ + length > kSlotSize) return {};
  start_run();
  run_ = {piece, length};
  used_ += length;
  return {free_room() - length, length};
}

// Null if the piece needs a copy of its own. The gaps between pieces may be fetched with them, but never stored to.
std::byte* DeviceStage::join_run(std::byte* piece, uint64_t length) {
  constexpr uint64_t kLargestGap = 16 * kKiB;  // Takes less time than starting a copy.
  if (run_.length == 0 || piece < run_.device) return nullptr;
  const uint64_t offset = piece - run_.device;
  if (direction_ == Direction::kToHost ? offset > run_.length + kLargestGap : offset != run_.length) return nullptr;
  const uint64_t growth = std::max(offset + length, run_.length) - run_.length;
  if (used_ + growth > kSlotSize) return nullptr;
  run_.length += growth;
  used_ += growth;
  return free_room() - run_.length + offset;
}

void DeviceStage::shorten(uint64_t bytes) {
  if (!place_.on_device) return;
  run_.length -= bytes;
  used_ -= bytes;
}

std::byte* DeviceStage::free_room() const { return ring_->memory + slot_ * kSlotSize + used_; }

void DeviceStage::start_run() {
  const auto [device, length] = std::exchange(run_, {});
  if (length == 0) return;
  std::byte* host = free_room() - length;
  direction_ == Direction::kToHost ? ring_->queue->copy(host, device, length)
                                   : ring_->queue->copy(device, host, length);
}

// The library has no call that blocks. A slot's copy is over sooner than the shortest sleep, but it may be queued
// behind the program's kernels.
void DeviceStage::wait() {
  constexpr uint64_t kLongestPoll = kSecond / 1000;
  for (const uint64_t start = nanoseconds(); !ring_->queue->reached(slot_);) {
    if (nanoseconds() - start > kLongestPoll) std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
  awaited_[slot_] = false;
}

void DeviceStage::advance() {
  start_run();
  if (used_ != 0) {
    ring_->queue->mark(slot_);
    awaited_[slot_] = true;
    used_ = 0;
  }
  slot_ = (slot_ + 1) % kSlots;
  if (awaited_[slot_]) wait();
}

void DeviceStage::finish() {
  for (size_t turn = 0; turn < kSlots; ++turn) advance();
}

}  // namespace pmembb
