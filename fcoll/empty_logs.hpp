#pragma once

#include "fcoll/job.hpp"

namespace pmembb {

// Removes the empty logs that dead jobs have left on this node, and those whose removal has failed, with their marks.
// The same goes for members that their sets have left behind.
void reclaim_empty_logs(Job& job);

}  // namespace pmembb
