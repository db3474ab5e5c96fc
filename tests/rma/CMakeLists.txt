add_executable(rma_test rma_test.cpp)
find_library(OPEN_PAL open-pal HINTS ${OPEN_MPI_LIBRARY_DIR} REQUIRED)
target_link_libraries(rma_test PRIVATE pmembb_adapter GTest::gtest ${OPEN_PAL})
# The rig hides any NIC that this machine has.
pmembb_test(rma LABELS nodes COMMAND nodes 1 mpiexec -n 4 --bind-to none --mca mpi_yield_when_idle 1 rma_test --gtest_brief=1)
