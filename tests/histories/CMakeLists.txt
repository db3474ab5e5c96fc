# Generated job histories, run under the stock component and under pmembb. run.py says how to run more of them.
add_executable(history-rank rank.cpp)
target_link_libraries(history-rank PRIVATE MPI::MPI_C)

set(run /usr/bin/python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/run.py)
pmembb_test(histories.sample LABELS jobs COMMAND ${run} 1-12)
pmembb_test(histories.long LONG LABELS jobs COMMAND ${run} 13-100)
pmembb_test(histories.deferred LABELS jobs COMMAND ${run} --deferred 41-48)
pmembb_test(histories.compare LABELS unit COMMAND /usr/bin/python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/test_compare.py)
