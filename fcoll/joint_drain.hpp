#pragma once

#include "fcoll/drain_root.hpp"
#include "fcoll/job.hpp"

namespace pmembb {

// Drains all of a file's logs, on whichever nodes, with the group's ranks as aggregators, and orders their overlaps.
// The logs take no writes meanwhile. Collective. After a failure, which every rank throws, no record has been lost.
void drain_jointly(Job& job, const Group& group, BufferedFile& file, const JointDrain& order);

}  // namespace pmembb
