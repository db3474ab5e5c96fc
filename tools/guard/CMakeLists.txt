# The guard is loaded into any program, so it needs the C library alone, and keeps off the heap.
add_library(pmembb_guard_parts STATIC environment.cpp programs.cpp suspicion.cpp)
add_library(pmembb-guard MODULE command.cpp file_calls.cpp opening.cpp process_calls.cpp)
target_link_libraries(pmembb-guard PRIVATE pmembb_guard_parts Threads::Threads ${CMAKE_DL_LIBS})
foreach(target pmembb_guard_parts pmembb-guard)
  # Fortified headers define the functions that the guard replaces. Its vfork needs a tail call.
  target_compile_options(${target} PRIVATE -fno-exceptions -U_FORTIFY_SOURCE -O2)
endforeach()
target_link_options(pmembb-guard PRIVATE -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL,--as-needed,-z,defs)
# A folder of its own, since that may have to go on LD_LIBRARY_PATH.
set_target_properties(pmembb-guard PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/pmembb)
install(TARGETS pmembb-guard LIBRARY DESTINATION lib/pmembb)
