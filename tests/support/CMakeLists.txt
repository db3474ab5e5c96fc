# `nodes --skew` and `nfs` look for these libraries on PATH.
add_library(napping_yield MODULE napping_yield.cpp)
add_library(skewed_clock MODULE skewed_clock.cpp)
target_link_libraries(skewed_clock PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(napping_yield skewed_clock PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})

# What the black-box tests share, main() included. They know pmembb only through MPI and POSIX.
add_library(black_box STATIC bytes.cpp file.cpp world.cpp)
target_link_libraries(black_box PUBLIC MPI::MPI_C GTest::gtest absl::flags absl::flags_parse absl::strings fmt::fmt)
configure_file(job ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/job COPYONLY)
