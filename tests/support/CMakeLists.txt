# `nodes --skew` looks for this library on PATH.
add_library(skewed_clock MODULE skewed_clock.cpp)
target_link_libraries(skewed_clock PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(skewed_clock PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
