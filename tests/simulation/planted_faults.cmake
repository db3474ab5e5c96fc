# Faults that the simulation must find, one at a time.

# Prepared logs are judged without their drain's id. A third node that joins late then undoes a commit.
plant(three_nodes fcoll/drain_stage.cpp "if (log.joint_drain == 0)" "if (true)")
# A prepared log commits although another has not been prepared.
plant(commit_without_evidence fcoll/drain_stage.cpp "other.state == LogState::kCommitted &&" "")
# A node frees its records while another node holds older ones for the same bytes.
plant(free_despite_overlap logstore/drain/node_drain.cpp
      "(overlaps_others ? overlaps_others() : has_other_marks())" "false")
# A drain behind the program also frees what was written while it ran.
plant(frees_past_the_cut fcoll/holder_service.cpp "hold.cut, argument);" "UINT64_MAX, argument);")
# Records are freed before their bytes are safe from a power cut.
plant(free_before_fsync logstore/file/buffered_file.cpp "synced || pool_.medium().persistent()" "synced")
# A sync leaves the records in the processor's cache.
plant(sync_without_flush logstore/log/file_log.cpp "segment.flush_records(next.records);" "")
# Segments are freed one by one, and not by one word that covers them all.
plant(free_without_commit_word logstore/log/log_change.cpp "  apply(LogEvent::kBeginFreeing);"
      "for (Segment& one : segments()) if (one.entry().next_freed_below == kEndOfLog) one.release();")
# A message does not raise its receiver's clock.
plant(clock_not_carried rma/causal_order.cpp "pool_.clock().raise(stamp_bound);" "")
# A reader trusts what its node has cached of the real file.
plant(stale_pages fbtl/reader.cpp "if (real_file_changed_) real_.revalidate();" "")
# A failing statx is taken for the file's deletion.
plant(stale_means_deleted logstore/file/real_file.cpp "if (!deleted_elsewhere(reason)) throw" "if (false) throw")
# A dead job's burst is applied whatever has happened to the file.
plant(burst_without_witness fcoll/dead_bursts.cpp "if (judged.unchanged && drain_witnessed"
      "if (judged.file && drain_witnessed")
# Members' drained bytes are left in their aggregator's cache, although their parity goes.
plant(parity_freed_before_fsync fcoll/drain_root.cpp "head.report.member ? 1 : 0" "0" --redundancy=true)
