#pragma once

#include <dlfcn.h>

#include <atomic>

namespace pmembb::guard {

// The function that a call would have reached without the guard. Other libraries' constructors may need it before the
// guard's own could have run, so it is looked up when it is first used.
template <auto kFunction>
auto next(const char* name) {
  static constinit std::atomic<void*> found = nullptr;  // Orders nothing: every thread would find the same.
  if (found.load(std::memory_order_relaxed) == nullptr) found.store(dlsym(RTLD_NEXT, name), std::memory_order_relaxed);
  return reinterpret_cast<decltype(kFunction)>(found.load(std::memory_order_relaxed));
}

}  // namespace pmembb::guard

#define NEXT(name) pmembb::guard::next<&::name>(#name)
