# Whole jobs and the pmembb command, driven from Python.
add_library(faults MODULE faults.cpp)
target_link_libraries(faults PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(faults PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
add_executable(victim victim.cpp)
target_link_libraries(victim PRIVATE MPI::MPI_C)

set(unittest env PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR} PYTHONDONTWRITEBYTECODE=1 /usr/bin/python3 -m unittest)
foreach(topic modes recovery kills)
  pmembb_test(jobs.${topic}.one_node LABELS jobs COMMAND ${unittest} test_${topic})
  pmembb_test(jobs.${topic}.two_nodes LABELS jobs COMMAND nodes 2 ${unittest} test_${topic})
endforeach()
pmembb_test(jobs.command LABELS jobs COMMAND ${unittest} test_command)
pmembb_test(jobs.installed LABELS jobs COMMAND nodes 2 ${CMAKE_CURRENT_SOURCE_DIR}/installed ${PROJECT_BINARY_DIR})
