add_library(pmembb_logstore STATIC
  pool/format.cpp pool/medium.cpp pool/pool.cpp pool/pool_file.cpp pool/pool_header.cpp pool/pool_locks.cpp
  pool/cache.cpp pool/restart.cpp pool/segment.cpp pool/zones.cpp
  log/appender.cpp log/drain_lock.cpp log/file_log.cpp log/invariants.cpp log/log_change.cpp log/log_state.cpp
  log/charter.cpp log/membership.cpp log/roster.cpp log/side_segments.cpp
  parity/combination.cpp parity/inventory.cpp parity/parity_plan.cpp parity/rebuild_plan.cpp parity/survey.cpp
  index/cover.cpp index/extent_index.cpp index/file_index.cpp index/log_snapshot.cpp index/payloads.cpp
  index/resolve.cpp index/scope.cpp
  file/buffered_file.cpp file/file_system.cpp file/marks.cpp file/real_file.cpp file/striping.cpp file/witness.cpp
  file/cache_load.cpp file/client_caches.cpp file/find_file.cpp file/file_mapping.cpp file/write_batch.cpp
  file/deferred_witness.cpp file/ledger.cpp file/ledgers.cpp file/lost_file.cpp file/side_folder.cpp
  drain/burst_drain.cpp drain/burst_timer.cpp drain/node_by_node.cpp drain/node_drain.cpp
  drain/pace.cpp drain/range_writer.cpp drain/reclaim.cpp drain/shared_drain.cpp)
target_link_libraries(pmembb_logstore PUBLIC
  pmembb_base absl::flat_hash_map PkgConfig::isal PkgConfig::pmem Threads::Threads aio)
