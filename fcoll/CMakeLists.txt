# These two need no MPI.
add_library(pmembb_drain_plan STATIC drain_plan.cpp drain_stage.cpp)
target_link_libraries(pmembb_drain_plan PUBLIC pmembb_logstore)
add_library(pmembb_bursts STATIC
  agent.cpp agent_link.cpp bursts.cpp dead_bursts.cpp file_table.cpp staging_window.cpp)
target_link_libraries(pmembb_bursts PUBLIC pmembb_logstore ${CMAKE_DL_LIBS})

add_library(pmembb_fcoll STATIC
  aggregate.cpp barrier.cpp takeover.cpp drain.cpp finish.cpp group.cpp holder_service.cpp job.cpp joint_bursts.cpp
  joint_drain.cpp open_file.cpp report.cpp rescue.cpp shared_cell.cpp)
target_link_libraries(pmembb_fcoll PUBLIC
  pmembb_bursts pmembb_drain_plan pmembb_rma PRIVATE nlohmann_json::nlohmann_json)
