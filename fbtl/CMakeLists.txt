add_library(pmembb_fbtl STATIC reader.cpp transfer.cpp writer.cpp)
target_link_libraries(pmembb_fbtl PUBLIC pmembb_datatype pmembb_fcoll)
