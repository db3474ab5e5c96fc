add_library(pmembb_mpiio STATIC
  access.cpp errors.cpp handle.cpp handle_info.cpp handle_redundancy.cpp handle_replacing.cpp hints.cpp open.cpp)
target_link_libraries(pmembb_mpiio PUBLIC pmembb_fbtl)
