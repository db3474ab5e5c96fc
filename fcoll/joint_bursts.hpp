#pragma once

#include "fcoll/drain_plan.hpp"
#include "fcoll/job.hpp"

namespace pmembb {

// Ends the bursts to a file on the group's nodes, all together, so that pieces which interleave between ranks and nodes
// make long writes. It involves nobody outside the group. Collective, once every rank is known to be in the call. After
// a failure, which every rank throws, the data is still in the logs.
void end_bursts_together(Job& job, const Group& group, BufferedFile& file, const DrainHints& hints);

}  // namespace pmembb
