#pragma once

#include <cerrno>

namespace pmembb {

// Makes a system call that is safe to repeat, up to three times while it fails. An interruption does not count.
template <typename Call>
auto retrying(Call&& call) {
  for (int failures = 0;;) {
    const auto result = call();
    if (result >= 0 || (errno != EINTR && ++failures == 3)) return result;
  }
}

// Whether a call that takes a path has failed because nothing is there. Any other failure is no answer.
inline bool means_absent(int number) { return number == ENOENT || number == ENOTDIR; }

}  // namespace pmembb
