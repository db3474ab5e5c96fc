#pragma once

#include <atomic>
#include <cstdint>

// The end of the heap, as glibc keeps it. Memory hooks, such as UCX's, can make sbrk far slower than a small write.
extern "C" void* __curbrk;

namespace pmembb {

// The addresses that no device can ever have, because the process never gives them up: its static data, its heap, and
// its first thread's stack as far as that had grown. Other addresses may be the host's now and a device's in the next
// call. Immutable.
class OwnMemory {
 public:
  // What cannot be found out is left out.
  static OwnMemory find();

  bool contains(const void* pointer) const {
    const auto address = reinterpret_cast<uintptr_t>(pointer);
    return stack_.contains(address) || statics_.contains(address) ||
           (address >= heap_first_ && pointer < std::atomic_ref(__curbrk).load(std::memory_order_relaxed));
  }

 private:
  struct Range {
    bool contains(uintptr_t address) const { return address - first < size; }

    uintptr_t first = 0;
    uintptr_t size = 0;
  };

  Range stack_;
  Range statics_;
  uintptr_t heap_first_ = UINTPTR_MAX;
};

}  // namespace pmembb
