add_executable(scale_simulation scale_simulation.cpp simulated_job.cpp)
target_link_libraries(scale_simulation PRIVATE pmembb_drain_plan nlohmann_json::nlohmann_json)

# 100,000 ranks with 128 MiB each, and 4,800 with 1 GiB. An index of all their segments would break the limit on memory.
foreach(pattern segmented strided subarray)
  pmembb_test(scale.${pattern} LABELS scale COMMAND scale_simulation ${pattern} 4 4 6 512)
  pmembb_test(scale.${pattern}.wide LONG LABELS scale COMMAND scale_simulation ${pattern} 10 10 20 256)
endforeach()
