# The examples are plain MPI programs: none links to pmembb. Their tests are in tests/clients.
add_executable(checkpoint-c checkpoint.c)
target_link_libraries(checkpoint-c PRIVATE MPI::MPI_C)

include(MpiFortran.cmake)
if(MPI_Fortran_FOUND)
  add_executable(checkpoint-fortran checkpoint.f90)
  target_link_libraries(checkpoint-fortran PRIVATE MPI::MPI_Fortran)
endif()
