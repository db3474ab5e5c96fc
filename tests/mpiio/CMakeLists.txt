# Black-box tests of MPI-IO. Each is a real job, started by tests/support/job.
add_subdirectory(../support ../support)

add_executable(io_test access_test.cpp consistency_test.cpp datatype_test.cpp file_test.cpp pointer_test.cpp
                       race_test.cpp real_file_test.cpp view_test.cpp)
add_executable(io_log_test log_test.cpp)
add_executable(io_size_test size_test.cpp)
add_executable(io_clients_test cached_clients_test.cpp)
target_link_libraries(io_clients_test PRIVATE black_box)
target_link_libraries(io_test PRIVATE black_box)
target_link_libraries(io_log_test PRIVATE black_box ${CMAKE_DL_LIBS})
target_link_libraries(io_size_test PRIVATE black_box absl::cleanup)
set_target_properties(io_log_test PROPERTIES ENABLE_EXPORTS ON)

set(suite $<TARGET_FILE:io_test>)
set(without_threads ${suite} --gtest_filter=-Threads.*)
set(sizes --mca io_pmembb_size 1M --mca mpi_param_check 0 $<TARGET_FILE:io_size_test> --gtest_filter=-Over2GiB.*)
foreach(mode sync background manual keep)
  always_in(sync background keep)
  pmembb_test(io.${mode}.two_nodes ${long} LABELS nodes COMMAND nodes --skew 2 job ${mode} 4 ${without_threads})
  always_in(sync keep)
  pmembb_test(io.${mode}.one_rank ${long} LABELS mpiio COMMAND job ${mode} 1 ${without_threads})
  pmembb_test(io.${mode}.sizes.one_node ${long} LABELS mpiio COMMAND job ${mode} 2 ${sizes})
  always_in(sync manual)
  pmembb_test(io.${mode}.one_node ${long} LABELS mpiio COMMAND job ${mode} 4 ${without_threads})
  pmembb_test(io.${mode}.threads.two_nodes ${long} LABELS nodes
              COMMAND nodes --skew 2 job ${mode} 2 ${suite} --threads=true)
  always_in(sync background)
  pmembb_test(io.${mode}.threads.one_node ${long} LABELS mpiio COMMAND job ${mode} 2 ${suite} --threads=true)
  pmembb_test(io.${mode}.sizes.two_nodes ${long} LABELS nodes COMMAND nodes 2 job ${mode} 4 ${sizes})
endforeach()

# Most of the others look at the file with POSIX too, which on GlusterFS may be a second behind.
pmembb_test(io.sync.gluster LABELS gluster
            COMMAND gluster nodes --skew 2 job sync 4 ${suite} --gtest_filter=Handles.ForReading*)
pmembb_test(io.log.one_node LABELS mpiio COMMAND job manual 2 $<TARGET_FILE:io_log_test>)
pmembb_test(io.log.two_nodes LABELS nodes COMMAND nodes 2 job manual 4 $<TARGET_FILE:io_log_test>)
pmembb_test(io.over_2_gib LABELS mpiio COMMAND job manual 2 $<TARGET_FILE:io_size_test> --gtest_filter=Over2GiB.*)
pmembb_test(io.bad_settings LABELS mpiio COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/bad_settings ${suite})

add_library(grown_communicator MODULE grown_communicator.cpp)
target_link_libraries(grown_communicator PRIVATE pmembb_adapter)
add_dependencies(io_test grown_communicator)
pmembb_test(io.other_structures LABELS mpiio
            COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/other_structures ${suite} $<TARGET_FILE:grown_communicator>)

# Buffers in device memory. Open MPI 5 finds the faulting device among the build's components.
string(REGEX MATCH "^[0-9]+" series ${OPEN_MPI_VERSION})
add_library(faulting_device MODULE faulting_front_${series}.cpp faulting_memory.cpp)
target_link_libraries(faulting_device PRIVATE pmembb_adapter)
set_target_properties(faulting_device PROPERTIES
  PREFIX "" OUTPUT_NAME mca_accelerator_faulting LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/openmpi)
add_executable(io_device_test device_test.cpp)
target_link_libraries(io_device_test PRIVATE black_box ${CMAKE_DL_LIBS})
add_dependencies(io_device_test faulting_device)

set(device --mca accelerator faulting $<TARGET_FILE:io_device_test> --faulting_device=$<TARGET_FILE:faulting_device>)
pmembb_test(io.device.sync LABELS mpiio COMMAND job sync 2 ${device} --threads=true)
pmembb_test(io.device.manual LABELS nodes COMMAND nodes 2 job manual 2 ${device} --gtest_filter=-Threads.*)
pmembb_test(io.device.background LABELS mpiio COMMAND job background 1 ${device} --threads=true)
pmembb_test(io.device.keep LABELS mpiio COMMAND job keep 1 ${device} --gtest_filter=-Threads.*)
