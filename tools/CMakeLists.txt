add_executable(pmembb
  discard.cpp doctor.cpp drain.cpp file_system_check.cpp format.cpp launched.cpp main.cpp pools.cpp run.cpp stage.cpp
  status.cpp
  as_user.cpp foreign_links.cpp gc.cpp metrics.cpp)
target_compile_options(pmembb PRIVATE -O1) # It moves no data itself, and CLI11 is slow to optimise.
find_library(OPEN_PAL open-pal HINTS ${OPEN_MPI_LIBRARY_DIR} REQUIRED)
target_link_libraries(pmembb PRIVATE pmembb_adapter pmembb_fcoll CLI11::CLI11 nlohmann_json::nlohmann_json ${OPEN_PAL})
target_compile_definitions(pmembb PRIVATE
  PMEMBB_VERSION="${PROJECT_VERSION}" PMEMBB_PMIX_COMPONENTS="${OPEN_MPI_PMIX_COMPONENT_DIR}"
  PMEMBB_MPIEXEC="${OPEN_MPI_MPIEXEC}" PMEMBB_OMPI_INFO="${OMPI_INFO}")
set_target_properties(pmembb PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS pmembb)

add_subdirectory(guard)
target_sources(pmembb PRIVATE check.cpp exec.cpp guarded_files.cpp local_jobs.cpp)
target_link_libraries(pmembb PRIVATE pmembb_guard_parts)
add_dependencies(pmembb pmembb-guard)

# The components look for it at ../../libexec from their own folder.
add_executable(pmembb-agent agent.cpp)
target_link_libraries(pmembb-agent PRIVATE pmembb_node)
set_target_properties(pmembb-agent PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS pmembb-agent DESTINATION libexec)
