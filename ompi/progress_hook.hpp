#pragma once

#include "rma/mailbox.hpp"

namespace pmembb {

// Has Open MPI's progress loop poll a mailbox, for as long as it lives. That takes in the clocks that come ahead of the
// program's messages, and lets the ranks of one collective drain serve each other. At most one exists.
class ProgressHook {
 public:
  // Does nothing for a null mailbox.
  explicit ProgressHook(Mailbox* mailbox);
  ProgressHook(const ProgressHook&) = delete;
  // Collective: it waits until every message has been handled.
  ~ProgressHook();
};

}  // namespace pmembb
