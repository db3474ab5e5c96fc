# Fails each system call of pmembb in real jobs. sweep.py says how.
add_library(failing_calls MODULE failing_calls.cpp)
target_link_libraries(failing_calls PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(failing_calls PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
add_executable(sweep-job sweep_job.cpp)
target_link_libraries(sweep-job PRIVATE MPI::MPI_C fmt::fmt)

set(sweep gluster nodes 2 /usr/bin/python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/sweep.py)
pmembb_test(sweep LABELS gluster COMMAND env SWEEP_ONE_ERROR=1 ${sweep})
pmembb_test(sweep.long LONG LABELS gluster COMMAND ${sweep})
