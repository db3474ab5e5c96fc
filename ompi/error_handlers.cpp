#include "ompi/error_handlers.hpp"

#include "mpiio/errors.hpp"
#include "ompi/open_mpi.hpp"

namespace pmembb {

bool is_programs_own(MPI_Errhandler handler) {
  return handler != nullptr && handler->eh_mpi_object_type != OMPI_ERRHANDLER_TYPE_PREDEFINED;
}

bool raise_error(MPI_Errhandler handler, MPI_File file, const Error& error, const char* call) {
  if (handler != nullptr) ompi_errhandler_invoke(handler, file, OMPI_ERRHANDLER_TYPE_FILE, error_class(error), call);
  return is_programs_own(handler);
}

}  // namespace pmembb
