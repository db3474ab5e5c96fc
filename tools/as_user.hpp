#pragma once

#include <sys/types.h>

#include <functional>

#include "tools/commands.hpp"

namespace pmembb {

// Returns the result of `work`, or an object with the "error" that it throws. Root runs the work for any other `user`
// in a child process, which has that user's rights and groups for good, and nothing of root's. Anybody else just runs
// it.
Json result_as(uid_t user, const std::function<Json()>& work);

}  // namespace pmembb
