#include "tests/mpiio/faulting_memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace pmembb::test {
namespace {

constexpr size_t kCapacity = size_t{1} << 32;  // Addresses are never used again.

void require(bool condition, const char* what) {
  if (condition) return;
  std::perror(what);
  std::abort();
}

size_t whole_pages(size_t size) { return (size + getpagesize() - 1) / getpagesize() * getpagesize(); }

}  // namespace

FaultingMemory& FaultingMemory::instance() {
  static auto& memory = *new FaultingMemory;
  return memory;
}

FaultingMemory::FaultingMemory() {
  const int file = memfd_create("faulting device", MFD_CLOEXEC);
  require(file >= 0 && ftruncate(file, kCapacity) == 0, "cannot create the device's memory");
  shown_ = static_cast<char*>(mmap(nullptr, kCapacity, PROT_NONE, MAP_SHARED, file, 0));
  hidden_ = static_cast<char*>(mmap(nullptr, kCapacity, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
  require(shown_ != MAP_FAILED && hidden_ != MAP_FAILED, "cannot map the device's memory");
  close(file);
}

char* FaultingMemory::allocate(size_t size, bool managed) {
  const std::lock_guard lock(mutex_);
  char* memory = shown_ + used_;
  used_ += whole_pages(size);
  require(used_ <= kCapacity && (!managed || mprotect(memory, size, PROT_READ | PROT_WRITE) == 0), "cannot allocate");
  allocations_[memory] = {{memory, size}, managed};
  return memory;
}

void FaultingMemory::release(char* memory) {
  const std::lock_guard lock(mutex_);
  const size_t size = allocations_.at(memory).bytes.size();
  require(madvise(reach(memory, size), size, MADV_REMOVE) == 0 && mprotect(memory, size, PROT_NONE) == 0,
          "cannot release");
  allocations_.erase(memory);
}

std::optional<FaultingMemory::Allocation> FaultingMemory::allocation_of(const void* address) const {
  auto after = allocations_.upper_bound(static_cast<const char*>(address));
  if (after == allocations_.begin()) return std::nullopt;
  const Allocation& allocation = (--after)->second;
  return address < allocation.bytes.data() + allocation.bytes.size() ? std::optional(allocation) : std::nullopt;
}

char* FaultingMemory::reach(const void* address, size_t size) const {
  auto* first = static_cast<char*>(const_cast<void*>(address));
  const auto allocation = allocation_of(first);
  if (!allocation) return first;
  return first + size <= allocation->bytes.data() + allocation->bytes.size() ? hidden_ + (first - shown_) : nullptr;
}

void FaultingMemory::copy(char* target, const char* source, size_t size) {
  const std::lock_guard lock(mutex_);
  std::memcpy(reach(target, size), reach(source, size), size);
}

FaultingDevice::Counts FaultingMemory::counts() {
  const std::lock_guard lock(mutex_);
  return counts_;
}

uint64_t FaultingMemory::lookups_of(const void* address) {
  const std::lock_guard lock(mutex_);
  return lookups_[address];
}

void FaultingMemory::fail_copy_after(uint64_t copies) {
  const std::lock_guard lock(mutex_);
  failing_copy_ = counts_.copies + copies;
}

std::optional<FaultingMemory::Allocation> FaultingMemory::look_up(const void* address) {
  const std::lock_guard lock(mutex_);
  ++lookups_[address];
  return allocation_of(address);
}

bool FaultingMemory::find_range(const void* address, void** first, size_t* size) {
  const auto allocation = look_up(address);
  if (!allocation) return false;
  *first = allocation->bytes.data();
  *size = allocation->bytes.size();
  return true;
}

bool FaultingMemory::start(Stream& stream, void* target, const void* source, size_t size) {
  const std::lock_guard lock(mutex_);
  const Copy copy{reach(target, size), reach(source, size), size};
  if (counts_.copies++ == failing_copy_ || copy.target == nullptr || copy.source == nullptr) return false;
  if (!stream.queue.empty()) ++counts_.copies_behind_another;
  stream.queue.push_back(copy);
  ++counts_.queued;
  return true;
}

void FaultingMemory::run(Stream& stream, uint64_t copies) {
  const std::lock_guard lock(mutex_);
  for (; stream.done < copies; ++stream.done, --counts_.queued, stream.queue.pop_front()) {
    const auto [target, source, size] = stream.queue.front();
    std::memcpy(target, source, size);
  }
}

bool FaultingMemory::copy_now(void* target, const void* source, size_t size) {
  Stream stream;
  if (!start(stream, target, source, size)) return false;
  run(stream, 1);
  return true;
}

void FaultingMemory::note_pinning() {
  const std::lock_guard lock(mutex_);
  ++counts_.pinnings;
}

}  // namespace pmembb::test
