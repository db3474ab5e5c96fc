#pragma once

#include <cerrno>

#include "tests/simulation/world/world.hpp"

// Defines a function in place of the C library's, for this program's own code alone.
#define SYSTEM_CALL(result, name, parameters)    \
  result simulated_##name parameters asm(#name); \
  result simulated_##name parameters

namespace pmembb::simulation {

inline constexpr uid_t kUser = 1000;

inline int fail_with(int error) {
  errno = error;
  return -1;
}

// The start of a call that a file server may have to answer.
inline int ask_server(std::string_view name, std::initializer_list<int> errors = {EIO, ESTALE, ENOMEM}) {
  return world->begin_call(name, 10 * kMicrosecond, errors);
}

}  // namespace pmembb::simulation
