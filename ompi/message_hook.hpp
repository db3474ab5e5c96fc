#pragma once

#include "fcoll/job.hpp"

namespace pmembb {

// For as long as it lives, ends this rank's bursts before each of the program's messages, and sends the cluster's
// causal order ahead of those to another node. Posting a receive counts as a message, since a synchronous sender learns
// of it. That covers collectives too, unless a network offloads them. Until the job has written something, a message
// costs a few loads more. At most one exists. It does nothing in a job on one node, whose ranks share their logs.
class MessageHook {
 public:
  explicit MessageHook(Job& job);
  MessageHook(const MessageHook&) = delete;
  ~MessageHook();
};

}  // namespace pmembb
