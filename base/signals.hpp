#pragma once

#include <pthread.h>

#include <csignal>

namespace pmembb {

// Blocks every signal in the calling thread for as long as it lives. Threads and processes started meanwhile inherit
// that, which leaves the program's signals to the program.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

}  // namespace pmembb
