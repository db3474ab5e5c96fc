// A device for tests, which Open MPI takes for a GPU. Its memory faults when the host touches it.
#pragma once

#include <cstddef>
#include <cstdint>

namespace pmembb::test {

// Like CUDA, it refuses a copy that leaves its allocation. Unlike a real device, it puts off each queued copy until
// somebody has asked for it twice, so a missing wait always shows. Thread-safe.
class FaultingDevice {
 public:
  // What pmembb has asked of it.
  struct Counts {
    uint64_t copies = 0;
    uint64_t copies_behind_another = 0;  // Those that were started while an earlier one was not done.
    uint64_t queued = 0;                 // Now.
    uint64_t pinnings = 0;
  };

  // Successive allocations of whole pages are adjacent. The host may touch managed ones.
  virtual char* allocate(size_t size, bool managed) = 0;
  virtual void release(char* memory) = 0;
  // The program's own copy, which is not counted.
  virtual void copy(char* target, const char* source, size_t size) = 0;

  virtual Counts counts() = 0;
  // How often anyone has asked whose an address is.
  virtual uint64_t lookups_of(const void* address) = 0;
  // Fails one copy, after so many more have started.
  virtual void fail_copy_after(uint64_t copies) = 0;

 protected:
  ~FaultingDevice() = default;
};

}  // namespace pmembb::test

// For dlsym, after MPI_Init and before any file is opened. Null if Open MPI cannot be made to use the device.
extern "C" __attribute__((visibility("default"))) pmembb::test::FaultingDevice* attach_faulting_device();
