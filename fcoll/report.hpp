#pragma once

#include <string>

#include "fcoll/job.hpp"

namespace pmembb {

// The job report, in the format that the settings ask for. Collective over the job; empty on all ranks but 0.
std::string report(Job& job);

}  // namespace pmembb
