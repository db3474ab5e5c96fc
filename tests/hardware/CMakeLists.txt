add_executable(strided-checkpoint strided_checkpoint.cpp)
target_link_libraries(strided-checkpoint PRIVATE MPI::MPI_C)

# One test, so that the guests boot once. To run one case, name it as unittest expects: test_guests.GuestsTest.test_NAME.
pmembb_test(hardware LABELS hardware
            COMMAND env PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR}
                    guests ${PROJECT_BINARY_DIR} /usr/bin/python3 -B -m unittest -v test_guests test_nfs)
set_tests_properties(hardware PROPERTIES TIMEOUT 1200)
