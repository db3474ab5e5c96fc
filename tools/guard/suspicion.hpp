#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <span>

// The quick look that tells the files which pmembb cannot hold from those which the pmembb command must look at. It
// takes two system calls where marks are attributes, and is safe in a signal handler.
namespace pmembb::guard {

struct Inode {
  uint64_t device;
  uint64_t number;
  bool known;  // If not, the system has failed to say.
};

// Nothing unless `file` is open on a regular file. It may have O_PATH, here and below.
std::optional<Inode> regular_inode(int file);

// False only if the file is sure to have no marks.
bool may_have_marks(int file, const Inode& inode);

// Takes pmembb's names out of a list of attributes, and returns its new size.
size_t remove_marks_from(std::span<char> names);

}  // namespace pmembb::guard
