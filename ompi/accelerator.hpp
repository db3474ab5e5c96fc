#pragma once

#include "fbtl/accelerator.hpp"

namespace pmembb::open_mpi {

// The one that Open MPI has chosen in MPI_Init, or null. Each release series defines this in a file of its own.
std::unique_ptr<Accelerator> find_accelerator();

}  // namespace pmembb::open_mpi
