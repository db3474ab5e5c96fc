add_library(pmembb_logstore STATIC
  appender.cpp background_drain.cpp buffered_file.cpp extent_index.cpp file_index.cpp file_log.cpp file_system.cpp
  format.cpp log_snapshot.cpp marks.cpp medium.cpp node_drain.cpp payloads.cpp pool.cpp pool_file.cpp pool_header.cpp
  range_writer.cpp real_file.cpp resolve.cpp restart.cpp segment.cpp striping.cpp zones.cpp)
target_link_libraries(pmembb_logstore PUBLIC
  pmembb_base absl::flat_hash_map PkgConfig::isal PkgConfig::pmem Threads::Threads)
