#include "ompi/progress_hook.hpp"

#include "ompi/open_mpi.hpp"

namespace pmembb {
namespace {

Mailbox* served = nullptr;

int serve() {
  if (served != nullptr) served->poll(false);
  return 0;
}

}  // namespace

ProgressHook::ProgressHook(Mailbox* mailbox) {
  served = mailbox;
  if (served != nullptr) opal_progress_register(serve);
}

ProgressHook::~ProgressHook() {
  if (served == nullptr) return;
  if (auto failure = failure_of([] { served->quiesce(); })) failure->tell();
  opal_progress_unregister(serve);
  served = nullptr;
}

}  // namespace pmembb
