#include "fcoll/shared_cell.hpp"

#include <thread>

namespace pmembb {

uint32_t SharedCell::take_cell(Pool& pool) {
  for (uint32_t index = 0; index < pool.geometry().cell_count; ++index) {
    Cell& cell = pool.at<Cell>(pool.geometry().cell(index));
    const uint64_t owner = cell.job;
    if ((owner != 0 && pool.job_alive(owner)) || !cell.job.replace(owner, pool.job())) continue;
    cell.pointer = cell.next_ticket = cell.serving = cell.stamp = 0;
    return index;
  }
  return kNone;
}

SharedCell::SharedCell(Job& job, const Group& group) : job_(job), group_(group) {
  if (group.alone()) return;
  // Without a cell, only shared pointers and atomic mode fail.
  if (group.is_root()) failure_of([&] { index_ = take_cell(job.pool()); });
  group.comm().broadcast(index_);
}

SharedCell::~SharedCell() {
  if (group_.is_root() && index_ != kNone) job_.pool().at<Cell>(job_.pool().geometry().cell(index_)).job = 0;
}

uint64_t SharedCell::add(size_t field, int64_t amount) {
  if (group_.alone()) return reinterpret_cast<Word*>(reinterpret_cast<char*>(&own_) + field)->add(amount);
  if (index_ == kNone) {
    throw Error(Cause::kUnsupportedOperation,
                "shared pointers and atomic mode serve at most {} files that are open at once from one node",
                job_.pool().geometry().cell_count)
        .worth_telling();
  }
  return job_.cluster().add_to_cell(group_.root_in_world(), job_.pool().geometry().cell(index_) + field, amount);
}

void SharedCell::lock() {
  const uint64_t ticket = add(offsetof(Cell, next_ticket), 1);
  for (int tries = 0; add(offsetof(Cell, serving), 0) != ticket; ++tries) {
    constexpr int kTriesBeforeSleeping = 64;
    if (tries < kTriesBeforeSleeping) {
      std::this_thread::yield();
    } else {
      job_.pool().pause();
    }
  }
  if (group_.node_count() > 1) job_.pool().clock().raise(stamp_ = add(offsetof(Cell, stamp), 0));
}

void SharedCell::unlock() {
  if (group_.node_count() > 1) add(offsetof(Cell, stamp), static_cast<int64_t>(job_.pool().clock().now() - stamp_));
  add(offsetof(Cell, serving), 1);
}

}  // namespace pmembb
