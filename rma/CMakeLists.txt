add_library(pmembb_rma STATIC
  cluster.cpp causal_order.cpp mailbox.cpp message_transport.cpp verbs_probe.cpp window.cpp)
target_link_libraries(pmembb_rma PUBLIC pmembb_logstore MPI::MPI_C PkgConfig::verbs)
