#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace pmembb {

// What the MPI library can do with the memory of a device such as a GPU. A process has at most one. Thread-safe.
class Accelerator {
 public:
  enum class Kind { kHost, kManaged, kDevice };

  // Copies between the host and the device, which run in order and may go on behind the caller. Its calls throw if the
  // device fails. Not thread-safe.
  class Queue {
   public:
    virtual ~Queue() = default;

    // The device's side must lie within one allocation.
    virtual void copy(std::byte* target, const std::byte* source, uint64_t bytes) = 0;
    // Moves a marker behind the latest copy.
    virtual void mark(size_t marker) = 0;
    // Whether the copies before a marker are done.
    virtual bool reached(size_t marker) = 0;
  };

  virtual ~Accelerator() = default;

  virtual Kind kind_of(const std::byte* address) = 0;
  // For an address that is not the host's. Empty if the library cannot tell.
  virtual std::span<std::byte> allocation_of(std::byte* address) = 0;
  // Lets the device reach host memory by itself, for good. If it cannot, copies are only slower.
  virtual void pin(std::span<std::byte> memory) = 0;
  virtual std::unique_ptr<Queue> make_queue(size_t markers) = 0;

  // Whether a contiguous piece of memory is for the device to copy. The host can touch managed memory too, and is done
  // with a short piece of it before a copy has started.
  bool copies(const std::byte* piece, uint64_t length) {
    const Kind kind = kind_of(piece);
    return kind == Kind::kDevice || (kind == Kind::kManaged && length >= kLongManagedPiece);
  }

 private:
  static constexpr uint64_t kLongManagedPiece = 256 * 1024;
};

}  // namespace pmembb
