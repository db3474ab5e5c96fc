#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <cstdlib>

// What the processes of a sweep share, in files that the environment names. sweep.py makes those.
namespace pmembb::sweep {

// SWEEP_CONTROL, for one job or command.
struct Control {
  std::atomic<int32_t> failures_allowed;  // 1, or 0 once it has been made. -1 also ends its repeats.
  std::atomic<int32_t> failures_made;
  std::array<char, 248> last_failure;
};

// SWEEP_PLACES is a hash table of these, for the whole sweep.
struct Place {
  std::atomic<uint64_t> key;
  std::atomic<uint64_t> errors_tried;
};
inline constexpr size_t kPlaces = 8192;

template <typename T>
T* map_shared(const char* variable, size_t count = 1) {
  const int file = open(std::getenv(variable), O_RDWR | O_CLOEXEC);
  void* address = mmap(nullptr, count * sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (address == MAP_FAILED) std::abort();
  close(file);
  return static_cast<T*>(address);
}

}  // namespace pmembb::sweep
