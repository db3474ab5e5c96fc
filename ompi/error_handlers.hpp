#pragma once

#include <mpi.h>

#include "base/error.hpp"

namespace pmembb {

// For calls whose result Open MPI discards. `handler` may be null. Returns whether it is the program's own.
bool raise_error(MPI_Errhandler handler, MPI_File file, const Error& error, const char* call);
bool is_programs_own(MPI_Errhandler handler);

}  // namespace pmembb
