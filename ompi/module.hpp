#pragma once

#include "ompi/open_mpi.hpp"

namespace pmembb {

// Opens `file`, and returns the module that serves it and the module's data. Null if the stock component should.
// Collective. The work is done here because Open MPI's choice of component, which must be the same on all ranks, comes
// first; the module's own open only reports how it went.
const mca_io_base_module_2_0_0_t* query_file(MPI_File file, mca_io_base_file_t** data, int* priority);

}  // namespace pmembb
