# Real I/O libraries, and the examples, through pmembb on two nodes. What lacks its library is not built, and its test
# is a reported skip, or a failure when CI=true. `ctest -LE clients` leaves them all out.

function(add_c_client name module)
  pkg_check_modules(${name} IMPORTED_TARGET ${module})
  if(${name}_FOUND)
    add_executable(${name}-client ${name}_client.c)
    target_link_libraries(${name}-client PRIVATE PkgConfig::${name} MPI::MPI_C)
    # Debian's netcdf-mpi.pc gives the serial library's include folder.
    target_include_directories(${name}-client SYSTEM PRIVATE ${${name}_PREFIX}/include)
  endif()
endfunction()

add_c_client(hdf5 hdf5-openmpi)
add_c_client(pnetcdf pnetcdf)
add_c_client(netcdf4 netcdf-mpi)

include(${PROJECT_SOURCE_DIR}/examples/MpiFortran.cmake)
if(MPI_Fortran_FOUND)
  add_executable(fortran-client fortran_client.f90)
  target_link_libraries(fortran-client PRIVATE MPI::MPI_Fortran)
endif()

set(python /usr/bin/python3)
set(here ${CMAKE_CURRENT_SOURCE_DIR})
set(examples ${PROJECT_SOURCE_DIR}/examples)

# client_test(NAME NEEDS DIFFER [--modes LIST] PROGRAM...): see tests/clients/if-present for NEEDS.
function(client_test name needs differ)
  pmembb_test(${name} LABELS clients COMMAND ${here}/if-present ${needs},${differ}
              nodes 2 ${python} ${here}/compare_with_stock.py --differ ${differ} ${ARGN})
endfunction()

client_test(clients.hdf5 hdf5-client h5diff hdf5-client)
client_test(clients.pnetcdf pnetcdf-client ncmpidiff pnetcdf-client)
client_test(clients.netcdf4 netcdf4-client h5diff netcdf4-client)
client_test(clients.fortran fortran-client cmp fortran-client)
client_test(clients.h5py python:h5py,python:mpi4py h5diff ${python} -m mpi4py ${here}/h5py_client.py)
client_test(clients.mpi4py python:numpy,python:mpi4py cmp ${python} -m mpi4py ${here}/mpi4py_client.py)

# The examples choose their drain modes by hints.
client_test(examples.c checkpoint-c cmp --modes sync checkpoint-c)
client_test(examples.fortran checkpoint-fortran cmp --modes sync checkpoint-fortran)
client_test(examples.h5py python:h5py,python:mpi4py h5diff --modes sync ${python} -m mpi4py ${examples}/checkpoint.py)
pmembb_test(examples.slurm LABELS clients
            COMMAND env PYTHONPATH=${here}:${PROJECT_SOURCE_DIR}/tests/jobs
                    slurm 2 ${python} -B -m unittest --failfast test_slurm)
