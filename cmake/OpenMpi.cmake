# Finds the site's Open MPI through its mpicc. Defines MPI::MPI_C and OPEN_MPI_COMPONENT_DIR.
find_package(MPI REQUIRED COMPONENTS C)
add_compile_definitions(OMPI_SKIP_MPICXX)

cmake_path(GET MPI_C_COMPILER PARENT_PATH mpi_bin_dir)
find_program(OMPI_INFO ompi_info HINTS ${mpi_bin_dir} REQUIRED)
execute_process(COMMAND ${OMPI_INFO} --parsable --path pkglibdir OUTPUT_VARIABLE answer COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCH "path:pkglibdir:([^\n]*)" _ "${answer}")
set(OPEN_MPI_COMPONENT_DIR ${CMAKE_MATCH_1})

# A component needs Open MPI's internal headers, which not every installation has.
set(OPEN_MPI_SOURCE_DIR "" CACHE PATH "Open MPI's configured source tree, if its internal headers are not installed")
execute_process(COMMAND ${OMPI_INFO} --parsable --path incdir OUTPUT_VARIABLE answer COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCH "path:incdir:([^\n]*)" _ "${answer}")
set(installed ${CMAKE_MATCH_1}/openmpi)
if(OPEN_MPI_SOURCE_DIR)
  set(OPEN_MPI_INTERNAL_INCLUDE_DIRS
    ${OPEN_MPI_SOURCE_DIR} ${OPEN_MPI_SOURCE_DIR}/opal/include ${OPEN_MPI_SOURCE_DIR}/ompi/include
    ${OPEN_MPI_SOURCE_DIR}/orte/include)
else()
  set(OPEN_MPI_INTERNAL_INCLUDE_DIRS ${installed})
endif()
