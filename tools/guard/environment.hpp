#pragma once

#include <cstddef>
#include <string_view>

namespace pmembb::guard {

// Where the guard is within an installation.
inline constexpr std::string_view kLibrary = "lib/pmembb/libpmembb-guard.so";

// A copy of an environment in which the guard is loaded first. It must come first to tell pmembb's calls from the
// program's. The caller provides the memory, since a child of vfork may not allocate any.
class Environment {
 public:
  // `variables` may be null. Both arguments must outlive the copy.
  Environment(char* const* variables, std::string_view library);

  // Whether LD_PRELOAD is set and empty, which is how a user asks for a program without the guard.
  bool declines_guard() const { return preload_.data() != nullptr && preload_.empty(); }
  // LD_PRELOAD cannot hold a space, so LD_LIBRARY_PATH then leads to the library.
  bool needs_search_path() const { return library_.find(' ') != std::string_view::npos; }

  // In pointers.
  size_t room_needed() const;
  char** copy_to(char** room) const;

 private:
  char* const* variables_;
  std::string_view library_;
  size_t count_ = 0;
  std::string_view preload_;
  std::string_view search_path_;
};

}  // namespace pmembb::guard
