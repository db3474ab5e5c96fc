#pragma once

#include "fcoll/job.hpp"

namespace pmembb {

// What the ranks of one collective open share: the shared file pointer, and the lock of atomic mode. It lies in the
// root's pool. Construction is collective; destruction must follow a meeting.
class SharedCell {
 public:
  SharedCell(Job& job, const Group& group);
  ~SharedCell();

  // Returns the old value.
  uint64_t add_to_pointer(int64_t amount) { return add(offsetof(Cell, pointer), amount); }
  // 0 where there is no cell, since nobody can have moved it.
  uint64_t pointer() { return index_ == kNone && !group_.alone() ? 0 : add_to_pointer(0); }

  // A fair lock, which carries the clock from each holder to the next.
  void lock();
  void unlock();

 private:
  static constexpr uint32_t kNone = UINT32_MAX;

  static uint32_t take_cell(Pool& pool);
  uint64_t add(size_t field, int64_t amount);

  Job& job_;
  const Group& group_;
  uint32_t index_ = kNone;
  Cell own_;  // Serves a group of one.
  Stamp stamp_ = 0;
};

}  // namespace pmembb
