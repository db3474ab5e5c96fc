# The product again, as a test build, without the files that world/ stands in for.
set(product_sources "")
foreach(library base logstore channel rma drain_plan node fcoll layout datatype fbtl mpiio)
  get_target_property(folder pmembb_${library} SOURCE_DIR)
  get_target_property(sources pmembb_${library} SOURCES)
  list(TRANSFORM sources PREPEND ${folder}/)
  list(APPEND product_sources ${sources})
endforeach()
list(FILTER product_sources EXCLUDE REGEX "/(bus_errors|host|worker|medium|verbs_probe|agent_link|channel_server|connection|port|nic|imports|report)\\.cpp$")

add_library(test_build INTERFACE)
target_compile_definitions(test_build INTERFACE PMEMBB_TEST_BUILD)
# Fortified calls have other names, and forbid jumping between stacks.
target_compile_options(test_build INTERFACE -g1 -U_FORTIFY_SOURCE -fcf-protection=none)
target_link_libraries(test_build INTERFACE absl::flat_hash_map absl::strings fmt::fmt PkgConfig::isal MPI::MPI_C)

add_library(simulated_product STATIC ${product_sources})
target_link_libraries(simulated_product PUBLIC test_build)
# clang-tidy reads the product's ordinary build.
set_target_properties(simulated_product PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

add_library(simulation_parts OBJECT
  director.cpp main.cpp model.cpp rank.cpp scenario.cpp shrink.cpp
  world/agent_link.cpp world/channel.cpp world/collectives.cpp world/data_calls.cpp world/inode.cpp world/medium.cpp world/name_calls.cpp
  world/network.cpp world/pool_memory.cpp world/process_calls.cpp world/sandbox.cpp world/scheduler.cpp world/world.cpp)
target_link_libraries(simulation_parts PUBLIC test_build absl::flags absl::flags_parse)
# The linker redirects only calls between object files.
set_source_files_properties(${PROJECT_SOURCE_DIR}/logstore/pool/format.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_options(simulation_parts PUBLIC LINKER:--wrap=_ZN6pmembb8GeometryC1EmRKNS_5ShapeE)

add_executable(simulation)
target_link_libraries(simulation PRIVATE simulation_parts simulated_product)

set(simulate simulation --workers=2 --shrink=true)
pmembb_test(simulation.seeds LABELS simulation COMMAND ${simulate} --seeds=5000)
pmembb_test(simulation.seeds.long LONG LABELS simulation COMMAND ${simulate} --seeds=40000)
pmembb_test(simulation.redundancy LABELS simulation COMMAND ${simulate} --redundancy=true --seeds=2000)
pmembb_test(simulation.redundancy.long LONG LABELS simulation COMMAND ${simulate} --redundancy=true --seeds=20000)
pmembb_test(simulation.replays LABELS simulation COMMAND simulation --seeds=300 --twice=true)
pmembb_test(simulation.seams LABELS simulation
            COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/seams $<TARGET_FILE:simulated_product> $<TARGET_FILE:simulation>)

# plant(NAME FILE RIGHT WRONG [FLAG...]) builds the simulation with a copy of FILE that has the text WRONG in place of RIGHT. One of
# the seeds must then fail, and its scenario must shrink. Without LONG_TESTS, only those in `quick_faults` are built.
function(plant name file right wrong)
  set(original ${PROJECT_SOURCE_DIR}/${file})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${original})
  file(READ ${original} text)
  string(REPLACE "${right}" "${wrong}" planted "${text}")
  if(planted STREQUAL text)
    message(FATAL_ERROR "The planted fault ${name} no longer fits ${file}. See ${CMAKE_CURRENT_LIST_FILE}.")
  endif()
  if(NOT LONG_TESTS AND NOT name IN_LIST quick_faults)
    return()
  endif()
  # The copy can only take the place of an object file that holds nothing else.
  set_source_files_properties(${original} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  file(CONFIGURE OUTPUT planted/${name}.cpp CONTENT "@planted@" @ONLY)
  add_executable(planted_${name} ${CMAKE_CURRENT_BINARY_DIR}/planted/${name}.cpp)
  target_link_libraries(planted_${name} PRIVATE simulation_parts simulated_product)
  target_compile_options(planted_${name} PRIVATE -w)
  set_target_properties(planted_${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  pmembb_test(simulation.finds.${name} LABELS simulation COMMAND planted_${name} --seeds=40000 --shrink=true ${ARGN})
  set_tests_properties(simulation.finds.${name} PROPERTIES PASS_REGULAR_EXPRESSION "seed [0-9]+ fails" PROCESSORS 1)
endfunction()

set(quick_faults sync_without_flush stale_means_deleted)
include(planted_faults.cmake)
