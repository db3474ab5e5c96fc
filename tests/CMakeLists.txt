find_package(GTest REQUIRED)
add_compile_options(-O1) # Tests take longer to compile than to run.

# Every test runs through this script, which points Open MPI at the components of this build.
configure_file(with-build.in ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/with-build @ONLY)

# pmembb_test(NAME [LONG] [LABELS label...] COMMAND word...): exit status 77 is a reported skip. A LONG test exists
# only with LONG_TESTS.
# Ranks poll, so two jobs that share cores can each take twenty times as long as alone. Hence PROCESSORS.
function(pmembb_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "LONG" "" "LABELS;COMMAND")
  if(test_LONG AND NOT LONG_TESTS)
    return()
  endif()
  add_test(NAME ${name} COMMAND ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/with-build ${test_COMMAND})
  set_tests_properties(${name} PROPERTIES LABELS "${test_LABELS}" SKIP_RETURN_CODE 77 TIMEOUT 600 PROCESSORS 5)
  if(test_LONG)
    set_tests_properties(${name} PROPERTIES TIMEOUT 1800)
  endif()
  # Looking for hardware that is not there takes half of a small job's time.
  set_tests_properties(${name} PROPERTIES ENVIRONMENT
                       "OMPI_MCA_mtl=^ofi,psm,psm2;HWLOC_PLUGINS_PATH=/none;HWLOC_COMPONENTS=-x86,-linuxio")
endfunction()

# Sets `long` to LONG unless ${mode} is among the arguments.
function(always_in)
  set(long "" PARENT_SCOPE)
  if(NOT mode IN_LIST ARGN)
    set(long LONG PARENT_SCOPE)
  endif()
endfunction()

# The layers that know nothing of MPI, or the parts of them that do not. These also run under the sanitizers.
add_executable(unit_test
  base/rules_test.cpp
  base/settings_test.cpp datatype/layout_test.cpp fbtl/cadence_test.cpp fcoll/drain_plan_test.cpp
  fcoll/drain_stage_test.cpp
  logstore/file/marks_test.cpp logstore/file/striping_test.cpp logstore/file/witness_test.cpp
  logstore/index/cover_test.cpp logstore/index/index_test.cpp logstore/index/snapshot_test.cpp
  logstore/log/damage_test.cpp logstore/log/power_loss_test.cpp logstore/log/roster_test.cpp
  logstore/parity/parity_test.cpp
  logstore/pool/migration_test.cpp logstore/pool/pool_test.cpp)
add_executable(drain_test # Those with threads.
  fcoll/background_drain_test.cpp logstore/drain/burst_drain_test.cpp logstore/drain/drain_test.cpp rma/channel_test.cpp)
foreach(program unit_test drain_test)
  target_link_libraries(${program} PRIVATE pmembb_drain_plan pmembb_layout GTest::gmock GTest::gtest_main)
endforeach()
target_link_libraries(drain_test PRIVATE pmembb_node)
target_compile_definitions(unit_test PRIVATE PMEMBB_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
pmembb_test(unit LABELS unit COMMAND unit_test --gtest_filter=-PowerLoss.*)
pmembb_test(unit.drain LABELS unit COMMAND drain_test)
pmembb_test(unit.power_loss LABELS unit COMMAND unit_test --gtest_filter=PowerLoss.*)
pmembb_test(layers LABELS unit COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/layers)

# These need clang, and the options of .ci/sanitizers.
foreach(fuzzer pool_fuzzer channel_fuzzer)
  add_executable(${fuzzer} EXCLUDE_FROM_ALL fuzz/${fuzzer}.cpp)
  target_link_libraries(${fuzzer} PRIVATE pmembb_logstore -fsanitize=fuzzer)
endforeach()
target_link_libraries(channel_fuzzer PRIVATE pmembb_channel)

add_subdirectory(mpiio)
add_subdirectory(model)
add_subdirectory(rma)
add_subdirectory(simulation)
add_subdirectory(sweep)
add_subdirectory(scale)
add_subdirectory(clients)
add_subdirectory(hardware)
add_subdirectory(jobs)
add_subdirectory(stock)
add_subdirectory(histories)
add_custom_target(mpi_io_tests DEPENDS product io_test io_device_test io_log_test io_size_test model_test crowd_test
                                       skewed_clock)
