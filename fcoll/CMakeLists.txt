# These two need no MPI. The second is what ranks and agents have in common.
add_library(pmembb_drain_plan STATIC drain_plan.cpp drain_stage.cpp)
target_link_libraries(pmembb_drain_plan PUBLIC pmembb_logstore)
add_library(pmembb_node STATIC
  agent.cpp agent_link.cpp aggregator.cpp background_drain.cpp background_orders.cpp background_share.cpp
  burst_watch.cpp bursts.cpp census.cpp dead_bursts.cpp drain_behind.cpp drain_root.cpp file_table.cpp
  enrolment.cpp held_logs.cpp holder_service.cpp holders.cpp staging_window.cpp
  chartering.cpp member_steps.cpp mending.cpp parity_behind.cpp protection.cpp
  dead_logs.cpp outside_change.cpp)
target_link_libraries(pmembb_node PUBLIC pmembb_channel pmembb_drain_plan)

add_library(pmembb_fcoll STATIC
  aggregate.cpp barrier.cpp takeover.cpp drain.cpp empty_logs.cpp finish.cpp group.cpp job.cpp joint_bursts.cpp
  joint_drain.cpp job_cache.cpp open_file.cpp report.cpp rescue.cpp shared_cell.cpp size_at_close.cpp)
target_link_libraries(pmembb_fcoll PUBLIC pmembb_node pmembb_rma PRIVATE nlohmann_json::nlohmann_json)
