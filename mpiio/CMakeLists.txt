add_library(pmembb_mpiio OBJECT access.cpp errors.cpp handle.cpp handle_info.cpp hints.cpp open.cpp)
target_link_libraries(pmembb_mpiio PUBLIC pmembb_adapter pmembb_fbtl)
