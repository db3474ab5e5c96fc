add_library(pmembb_layout STATIC layout.cpp) # Needs no MPI.

add_library(pmembb_datatype STATIC datatype.cpp external32.cpp view.cpp)
target_link_libraries(pmembb_datatype PUBLIC pmembb_layout pmembb_rma)
