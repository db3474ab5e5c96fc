#pragma once

#include "tools/commands.hpp"

namespace pmembb {

// The report of 'pmembb status' in Prometheus's text format.
std::string metrics_of(const Json& pools);

}  // namespace pmembb
