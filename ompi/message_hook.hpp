#pragma once

#include "rma/cluster.hpp"

namespace pmembb {

// Sends the cluster's gossip ahead of each of the program's messages to another node, for as long as it lives. That
// covers collectives too, unless a network offloads them. Until the job has written something, a message costs a
// few loads more. At most one exists. It does nothing in a job on one node.
class MessageHook {
 public:
  explicit MessageHook(Cluster& cluster);
  MessageHook(const MessageHook&) = delete;
  ~MessageHook();

  // A barrier that carries the gossip itself, so that its order holds on any network. Returns an MPI error code.
  static int barrier(MPI_Comm comm);
};

}  // namespace pmembb
