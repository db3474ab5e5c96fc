add_library(pmembb_layout STATIC layout.cpp) # Needs no MPI.

add_library(pmembb_fbtl STATIC datatype.cpp external32.cpp reader.cpp transfer.cpp view.cpp writer.cpp)
target_link_libraries(pmembb_fbtl PUBLIC pmembb_fcoll pmembb_layout)
