// Preloaded, it makes Open MPI's communicators larger than its headers say, as they are in some other release.

#include "ompi/open_mpi.hpp"

[[gnu::constructor]] static void grow() { OBJ_CLASS(ompi_communicator_t)->cls_sizeof += sizeof(void*); }
