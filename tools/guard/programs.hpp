#pragma once

#include "tools/guard/path.hpp"

namespace pmembb::guard {

// The file that execvp would run. Empty if there is none.
Path<> find_program(const char* name);

// Why the guard would not see the opens of the program at `path`, as the rest of a sentence about it. Null if it would,
// or if the program cannot be run or read.
const char* obstacle_in(const char* path);

}  // namespace pmembb::guard
