#pragma once

#include <absl/functional/function_ref.h>

#include <vector>

#include "datatype/layout.hpp"
#include "fbtl/device_stage.hpp"

namespace pmembb {

// Brings the pieces of a buffer from a device to the host, some slots ahead of whoever takes them. Pieces that lie on
// the host keep their place in the order. Not thread-safe.
class Download {
 public:
  // Gets the bytes in the order in which they were added, and may use them until it returns.
  using Take = absl::FunctionRef<void(const std::byte* piece, uint64_t length, const Element& element)>;

  // `take` must outlive this.
  Download(Accelerator& accelerator, Take take) : stage_(accelerator, DeviceStage::Direction::kToHost), take_(take) {}

  void add(std::byte* piece, uint64_t length, const Element& element);
  // Returns once all pieces have been taken.
  void finish();

 private:
  struct Arrival {
    std::span<const std::byte> bytes;
    Element element;
  };

  void advance();

  DeviceStage stage_;
  const Take take_;
  std::array<std::vector<Arrival>, DeviceStage::kSlots> arrivals_;
};

}  // namespace pmembb
