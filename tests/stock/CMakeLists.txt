# Whole jobs with default settings, on two nodes. IO says which component they use, and PATIENCE after how many seconds
# a job counts as hung. To run one case:
#   with-build nodes 2 env IO=stock PYTHONPATH=tests/stock:tests/jobs /usr/bin/python3 -B -m unittest test_files -k NAME
add_executable(after_main after_main.cpp)
target_link_libraries(after_main PRIVATE MPI::MPI_C)

set(python_path ${CMAKE_CURRENT_SOURCE_DIR}:${PROJECT_SOURCE_DIR}/tests/jobs)
set(unittest PYTHONPATH=${python_path} PYTHONDONTWRITEBYTECODE=1 /usr/bin/python3 -m unittest)

# What a job gets from the stock component, it gets from pmembb. The run with stock proves the tests right.
foreach(topic order posix files waiting endings other_jobs limits memory typos small_reads)
  pmembb_test(stock.${topic}.pmembb LABELS stock COMMAND nodes 2 env IO=pmembb ${unittest} test_${topic})
  pmembb_test(stock.${topic}.stock LONG LABELS stock COMMAND nodes 2 env IO=stock ${unittest} test_${topic})
endforeach()

# What only pmembb has.
foreach(topic agent channel dead_logs settings)
  pmembb_test(stock.${topic}.pmembb LABELS stock COMMAND nodes 2 env IO=pmembb ${unittest} test_${topic})
endforeach()
