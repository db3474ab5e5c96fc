add_executable(pmembb-bench
  checkpoints.cpp content.cpp layout.cpp limits.cpp main.cpp mpi_io.cpp options.cpp whole.cpp)
target_link_libraries(pmembb-bench PRIVATE MPI::MPI_C PkgConfig::pmem CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
set_source_files_properties(options.cpp PROPERTIES COMPILE_OPTIONS -O0) # CLI11 is slow to optimise
add_executable(pmembb-costs costs.cpp)
target_link_libraries(pmembb-costs PRIVATE MPI::MPI_C fmt::fmt nlohmann_json::nlohmann_json)

pkg_check_modules(bench_hdf5 QUIET IMPORTED_TARGET hdf5-openmpi)
pkg_check_modules(bench_pnetcdf QUIET IMPORTED_TARGET pnetcdf)
foreach(library hdf5 pnetcdf)
  if(bench_${library}_FOUND)
    string(TOUPPER ${library} macro)
    target_sources(pmembb-bench PRIVATE ${library}.cpp)
    target_compile_definitions(pmembb-bench PRIVATE PMEMBB_BENCH_${macro})
    target_link_libraries(pmembb-bench PRIVATE PkgConfig::bench_${library})
    list(APPEND libraries ${library})
  endif()
endforeach()

set(with_build ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/with-build)
add_test(NAME bench.smoke COMMAND ${with_build} ${CMAKE_CURRENT_SOURCE_DIR}/smoke-test ${libraries})
add_test(NAME bench.demo COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/demo ${PROJECT_BINARY_DIR})
set_tests_properties(bench.smoke bench.demo PROPERTIES TIMEOUT 300)
