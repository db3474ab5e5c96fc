# The part of the adapter that the pmembb command needs too.
add_library(pmembb_adapter STATIC open_mpi.cpp progress_hook.cpp)
target_include_directories(pmembb_adapter SYSTEM PUBLIC ${OPEN_MPI_INTERNAL_INCLUDE_DIRS})
target_link_libraries(pmembb_adapter PUBLIC pmembb_rma)

add_library(mca_io_pmembb SHARED
  barrier_module.cpp call_hook.cpp components.cpp device_buffers.cpp error_handlers.cpp message_hook.cpp module.cpp
  own_memory.cpp parameters.cpp posix_guard.cpp runtime.cpp served_file.cpp)
if(OPEN_MPI_VERSION VERSION_LESS 5)
  target_sources(mca_io_pmembb PRIVATE accelerator_4.cpp)
else()
  target_sources(mca_io_pmembb PRIVATE accelerator_5.cpp)
endif()
target_link_libraries(mca_io_pmembb PRIVATE pmembb_adapter pmembb_mpiio)
target_compile_definitions(mca_io_pmembb PRIVATE
  PMEMBB_VERSION_MAJOR=${PROJECT_VERSION_MAJOR} PMEMBB_VERSION_MINOR=${PROJECT_VERSION_MINOR}
  PMEMBB_VERSION_PATCH=${PROJECT_VERSION_PATCH})
# Open MPI unloads components while attributes and requests still point into them. libopen-pal is left to come with
# libmpi, so that a build for another release series can load far enough to say so.
target_link_options(mca_io_pmembb PRIVATE LINKER:-z,nodelete LINKER:--exclude-libs,ALL)

foreach(companion mca_coll_pmembb mca_hook_pmembb)
  add_library(${companion} MODULE companion.cpp)
  target_link_libraries(${companion} PRIVATE mca_io_pmembb)
  target_link_options(${companion} PRIVATE LINKER:--no-as-needed)
  set_target_properties(${companion} PROPERTIES INSTALL_RPATH $ORIGIN)
endforeach()

set(components mca_io_pmembb mca_coll_pmembb mca_hook_pmembb)
set_target_properties(${components} PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/openmpi)
install(TARGETS ${components} LIBRARY DESTINATION lib/openmpi)
