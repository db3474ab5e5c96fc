# The agents' channel needs no MPI. libfabric is loaded only where it is used.
add_library(pmembb_channel STATIC
  call_runner.cpp channel.cpp channel_server.cpp connection.cpp directory.cpp link_meter.cpp nic.cpp
  pool_access.cpp port.cpp wire.cpp)
target_include_directories(pmembb_channel SYSTEM PRIVATE ${fabric_INCLUDE_DIRS})
target_link_libraries(pmembb_channel PUBLIC pmembb_logstore ${CMAKE_DL_LIBS})

add_library(pmembb_rma STATIC
  cluster.cpp causal_order.cpp mailbox.cpp message_transport.cpp node_memory.cpp verbs_probe.cpp window.cpp)
target_link_libraries(pmembb_rma PUBLIC pmembb_channel MPI::MPI_C PkgConfig::verbs)
