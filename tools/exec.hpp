#pragma once

#include <string>
#include <vector>

// Starting programs under the POSIX guard.
namespace pmembb {

// The same variables, with the guard loaded first.
std::vector<std::string> with_guard(std::vector<std::string> variables);

// Replaces this process with a program under the guard. It first makes whole the files that the program inherits.
// Throws if that fails, and returns an errno value if the program cannot be run.
int become_guarded(std::vector<std::string> words);

}  // namespace pmembb
