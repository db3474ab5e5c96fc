find_package(GTest REQUIRED)

# Every test runs through this script, which points Open MPI at the components of this build.
configure_file(with-build.in ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/with-build @ONLY)

# pmembb_test(NAME [LABELS label...] COMMAND word...): exit status 77 is a reported skip.
function(pmembb_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "LABELS;COMMAND")
  add_test(NAME ${name} COMMAND ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/with-build ${test_COMMAND})
  set_tests_properties(${name} PROPERTIES LABELS "${test_LABELS}" SKIP_RETURN_CODE 77 TIMEOUT 300)
endfunction()

add_subdirectory(io)
add_subdirectory(model)
add_subdirectory(clients)
add_subdirectory(hardware)
