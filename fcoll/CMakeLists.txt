add_library(pmembb_drain_plan STATIC drain_plan.cpp) # Needs no MPI.
target_link_libraries(pmembb_drain_plan PUBLIC pmembb_logstore)

add_library(pmembb_fcoll STATIC
  claim.cpp drain.cpp file_table.cpp finish.cpp group.cpp holder_service.cpp job.cpp joint_drain.cpp
  open_file.cpp report.cpp shared_cell.cpp)
target_link_libraries(pmembb_fcoll PUBLIC pmembb_drain_plan pmembb_rma PRIVATE nlohmann_json::nlohmann_json)
