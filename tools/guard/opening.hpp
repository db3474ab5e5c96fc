#pragma once

#include <sys/types.h>

// What the guard does around the calls that open or truncate a file. A failure sets errno to EIO, and success keeps it.
namespace pmembb::guard {

// One call of the open family. The call itself is made as the program has asked, between the constructor and `admit`,
// so the system decides on names and rights.
class Opening {
 public:
  Opening(const void* caller, int folder, const char* path, int flags);

  // Makes the file whole, or frees one that the call has truncated of its logs. If that fails, the caller must close
  // it.
  bool admit(int file) const;

 private:
  enum class Kind { kOwn, kHarmless, kUsing, kReplacing };

  const int flags_;
  Kind kind_;
  bool was_marked_ = false;
};

// These return 0 or -1.
int truncate_file(int file, off_t size);
int truncate_path(const char* path, off_t size);
// For a file that the C library is going to open out of the guard's sight.
int make_whole(const char* path);

// It drains nothing, and keeps errno.
bool may_be_incomplete(int folder, const char* path);

}  // namespace pmembb::guard
