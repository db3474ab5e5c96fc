#pragma once

#include "tools/pools.hpp"

namespace pmembb {

// For pmembb doctor: what files in `folder` get from pmembb, and why. It changes nothing there.
Json check_file_system(const std::string& folder);

}  // namespace pmembb
