#pragma once

#include <atomic>

#include "base/guard_host.hpp"

namespace pmembb::guard {

// Null in a process that has none of pmembb's code. Setting it publishes the host's members.
inline constinit std::atomic<const GuardHost*> attached_host = nullptr;

inline bool is_own_call(const void* caller) {
  const GuardHost* host = attached_host;
  return host != nullptr && host->is_own_call(caller);
}

inline void prepare_for_child() {
  const GuardHost* host = attached_host;
  if (host != nullptr && host->before_child != nullptr) host->before_child();
}

}  // namespace pmembb::guard

// Only for the body of a function that the guard exports.
#define CALLER __builtin_return_address(0)
