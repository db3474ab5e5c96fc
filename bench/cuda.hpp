#pragma once

#include <dlfcn.h>
#include <fmt/format.h>

#include <cstddef>
#include <stdexcept>

namespace pmembb::bench {

// The first GPU, through a CUDA driver that is loaded at run time, so that building needs no CUDA. Its calls throw, and
// return once the GPU is done. Never closed, since Open MPI goes on using the driver.
class Cuda {
 public:
  Cuda() : driver_(dlopen("libcuda.so.1", RTLD_NOW)) {
    if (driver_ == nullptr) throw std::runtime_error(dlerror());
    int device = 0;
    void* context = nullptr;
    call("cuInit", 0U);
    call("cuDeviceGet", &device, 0);
    call("cuDevicePrimaryCtxRetain", &context, device);
    call("cuCtxSetCurrent", context);
  }

  char* allocate(size_t size) const { return allocated("cuMemAlloc_v2", size); }
  char* allocate_managed(size_t size) const { return allocated("cuMemAllocManaged", size, kAttachGlobally); }
  void release(char* memory) const noexcept { attempt("cuMemFree_v2", memory); }
  // Host memory that the GPU can reach by itself.
  char* allocate_pinned(size_t size) const { return allocated("cuMemAllocHost_v2", size); }
  void release_pinned(char* memory) const noexcept { attempt("cuMemFreeHost", memory); }

  void copy(char* target, const char* source, size_t size) const {
    call("cuMemcpy", target, source, size);
    call("cuCtxSynchronize");
  }

  // Moves the pages of managed memory, as a kernel or a loop on the host would by using them.
  void migrate(char* managed, size_t size, bool to_device) const {
    call("cuMemPrefetchAsync", managed, size, to_device ? 0 : kHostDevice, nullptr);
    call("cuCtxSynchronize");
  }

 private:
  static constexpr unsigned kAttachGlobally = 1;
  static constexpr int kHostDevice = -1;
  static constexpr int kNotFound = 500;

  template <typename... Arguments>
  int attempt(const char* name, Arguments... arguments) const noexcept {
    auto* function = reinterpret_cast<int (*)(Arguments...)>(dlsym(driver_, name));
    return function != nullptr ? function(arguments...) : kNotFound;
  }

  template <typename... Arguments>
  void call(const char* name, Arguments... arguments) const {
    if (const int code = attempt(name, arguments...))
      throw std::runtime_error(fmt::format("{} returned {}", name, code));
  }

  template <typename... Arguments>
  char* allocated(const char* name, Arguments... arguments) const {
    char* memory = nullptr;
    call(name, &memory, arguments...);
    return memory;
  }

  void* const driver_;
};

}  // namespace pmembb::bench
