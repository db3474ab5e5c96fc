#pragma once

#include <functional>
#include <string>

namespace pmembb::simulation {

// Runs `work`, and then puts the program's heap and static variables back as they were. So a simulated process can be
// abandoned in the middle of anything, and no run depends on those before it. A crash is returned as a text too.
std::string run_in_sandbox(const std::function<std::string()>& work);

// Ends that work at once, from whichever stack.
[[noreturn]] void leave_sandbox(const std::string& result);

}  // namespace pmembb::simulation
