#pragma once

#include "fcoll/job.hpp"

namespace pmembb {

// The program's barrier on a communicator that spans nodes. It carries the causal order itself, so that its order holds
// on any network, and it ends every rank's bursts. Those to a file that all the ranks have open drain together.
void barrier_between_nodes(Job& job, MPI_Comm comm);

}  // namespace pmembb
