// The insides of the faulting device, which each release series of Open MPI reaches through a front of its own.
#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <span>

#include "tests/mpiio/faulting_device.hpp"

namespace pmembb::test {

// One range of memory is mapped twice: without access for the program, and with it for the device's copies.
class FaultingMemory final : public FaultingDevice {
 public:
  struct Allocation {
    std::span<char> bytes;
    bool managed;
  };
  struct Copy {
    char* target;
    const char* source;
    size_t size;
  };
  struct Stream {
    std::deque<Copy> queue;
    uint64_t done = 0;
  };

  static FaultingMemory& instance();

  char* allocate(size_t size, bool managed) override;
  void release(char* memory) override;
  void copy(char* target, const char* source, size_t size) override;
  Counts counts() override;
  uint64_t lookups_of(const void* address) override;
  void fail_copy_after(uint64_t copies) override;

  // Nothing for the host's memory.
  std::optional<Allocation> look_up(const void* address);
  bool find_range(const void* address, void** first, size_t* size);
  // False if the copy is refused.
  bool start(Stream& stream, void* target, const void* source, size_t size);
  // Makes the stream's copies until so many are done in all.
  void run(Stream& stream, uint64_t copies);
  bool copy_now(void* target, const void* source, size_t size);
  void note_pinning();

 private:
  FaultingMemory();

  std::optional<Allocation> allocation_of(const void* address) const;
  // Where the device finds these bytes. Null if they are partly outside an allocation.
  char* reach(const void* address, size_t size) const;

  std::mutex mutex_;
  char* shown_;
  char* hidden_;
  size_t used_ = 0;
  std::map<const char*, Allocation> allocations_;
  Counts counts_;
  std::map<const void*, uint64_t> lookups_;
  std::optional<uint64_t> failing_copy_;
};

}  // namespace pmembb::test
