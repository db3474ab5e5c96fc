add_executable(strided-checkpoint strided_checkpoint.cpp)
target_link_libraries(strided-checkpoint PRIVATE MPI::MPI_C)

# One test, so that the guests boot once. To run one case, add its name: GuestsTest.test_NAME.
pmembb_test(hardware LABELS hardware
            COMMAND guests ${PROJECT_BINARY_DIR} /usr/bin/python3 ${CMAKE_CURRENT_SOURCE_DIR}/test_guests.py)
