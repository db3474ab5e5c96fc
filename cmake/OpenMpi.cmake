# Finds the site's Open MPI through its mpicc. Defines MPI::MPI_C and OPEN_MPI_COMPONENT_DIR.
find_package(MPI REQUIRED COMPONENTS C)
add_compile_definitions(OMPI_SKIP_MPICXX)

cmake_path(GET MPI_C_COMPILER PARENT_PATH mpi_bin_dir)
find_program(OMPI_INFO ompi_info HINTS ${mpi_bin_dir} REQUIRED)
execute_process(COMMAND ${OMPI_INFO} --parsable --path pkglibdir OUTPUT_VARIABLE answer COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCH "path:pkglibdir:([^\n]*)" _ "${answer}")
set(OPEN_MPI_COMPONENT_DIR ${CMAKE_MATCH_1})
