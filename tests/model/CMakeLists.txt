add_library(model OBJECT baton.cpp model_test.cpp)
target_link_libraries(model PUBLIC black_box)
add_executable(model_test)
add_executable(model_test_with_late_writes late_write.cpp)
target_link_libraries(model_test PRIVATE model)
target_link_libraries(model_test_with_late_writes PRIVATE model)
add_executable(crowd_test crowd_test.cpp)
target_link_libraries(crowd_test PRIVATE black_box)

set(tiny_pool --mca io_pmembb_size 1M)
set(seed 1)

# model_job(NAME LABEL RANKS EPISODES [RIG...]) runs in ${mode}, with seeds that no other job has.
macro(model_job name label ranks episodes)
  pmembb_test(model.${mode}.${name} ${long} LABELS ${label} COMMAND ${ARGN} job ${mode} ${ranks} ${tiny_pool}
              $<TARGET_FILE:model_test> --seed ${seed} --episodes ${episodes} ${thread_level})
  pmembb_test(crowd.${mode}.${name} ${long} LABELS ${label} COMMAND ${ARGN} job ${mode} ${ranks} ${tiny_pool}
              $<TARGET_FILE:crowd_test> --seed ${seed}00 --rounds ${episodes} ${thread_level})
  math(EXPR seed "${seed} + ${episodes}")
endmacro()

foreach(mode sync background manual keep)
  always_in(sync background)
  model_job(one_node.3_ranks mpiio 3 6)
  always_in(manual)
  model_job(one_node.5_ranks mpiio 5 4)
  always_in(sync keep)
  model_job(one_rank mpiio 1 4)
  always_in(sync background manual)
  model_job(two_nodes.2_ranks nodes 2 6 nodes --skew 2)
  always_in(sync keep)
  model_job(two_nodes.4_ranks nodes 4 4 nodes --skew 2)
  always_in(background)
  model_job(four_nodes nodes 5 2 nodes --skew 4)
  always_in(sync)
  model_job(gluster gluster 3 2 gluster nodes --skew 2)
  set(thread_level --threads=true) # between nodes, this leaves Open MPI 4.1 without a window
  always_in(sync keep)
  model_job(two_nodes.threads nodes 3 2 nodes --skew 2)
  unset(thread_level)
endforeach()

# The episodes of model.sync.one_node.3_ranks, which pass without the fault.
pmembb_test(model.catches_a_late_write LABELS mpiio
            COMMAND job sync 3 ${tiny_pool} $<TARGET_FILE:model_test_with_late_writes> --seed 1 --episodes 6)
set_tests_properties(model.catches_a_late_write PROPERTIES
                     PASS_REGULAR_EXPRESSION "bytes differ from the expected.*mismatch at seed [0-9]+, step [0-9]+")
