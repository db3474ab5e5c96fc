#pragma once

#include "rma/mailbox.hpp"

namespace pmembb {

// Has Open MPI's progress loop serve a mailbox, for as long as it lives. At most one exists.
class ProgressHook {
 public:
  // Does nothing for a null mailbox.
  explicit ProgressHook(Mailbox* mailbox);
  ProgressHook(const ProgressHook&) = delete;
  // Collective: it waits until every message has been handled.
  ~ProgressHook();

  // For the mailbox.
  static bool completed(MPI_Request request);
};

}  // namespace pmembb
