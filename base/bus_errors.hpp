#pragma once

#include <cstddef>
#include <span>

namespace pmembb {

// While it lives, this thread reads zeros from pages of `mapping` that would raise SIGBUS, as those past the end of a
// file do. They stay in place of the file's pages. Any other SIGBUS goes where it would have gone.
class BusErrorGuard {
 public:
  // Whether one would work in this thread now. It does not once the program has taken the signal, or while it blocks
  // it. The first call installs the handler, and the others rarely make a system call.
  static bool works();

  explicit BusErrorGuard(std::span<const std::byte> mapping);
  BusErrorGuard(const BusErrorGuard&) = delete;
  ~BusErrorGuard();

  // Whether any page has been replaced.
  bool tripped() const;

 private:
  struct Thread;
  Thread& thread_;
};

}  // namespace pmembb
