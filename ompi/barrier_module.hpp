#pragma once

#include "ompi/open_mpi.hpp"

namespace pmembb {

// The coll module whose barrier ends the ranks' bursts, and carries the causal order between nodes.
mca_coll_base_module_t* offer_barrier(MPI_Comm comm, int* priority);

}  // namespace pmembb
