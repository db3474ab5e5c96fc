add_library(pmembb_fbtl STATIC
  burst_writer.cpp cache_reader.cpp deferred_writer.cpp device_stage.cpp direct_write.cpp download.cpp joint_read.cpp
  overwriter.cpp reader.cpp real_reader.cpp transfer.cpp writer.cpp)
target_link_libraries(pmembb_fbtl PUBLIC pmembb_datatype pmembb_fcoll)
