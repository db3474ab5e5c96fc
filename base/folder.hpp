#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace pmembb {

// Calls `visit` with each name in a folder, until it returns false. A folder that is not there has none. Throws if it
// cannot be read.
void for_each_name(const std::string& folder, const std::function<bool(std::string_view)>& visit);

}  // namespace pmembb
