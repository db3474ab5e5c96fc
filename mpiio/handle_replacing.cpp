// How a program replaces an incomplete file. MPI has no way to say so at the open. So an open that might have created
// the file succeeds, and the file stays incomplete until the program has emptied it or, if it may only write, has
// written all of it anew.

#include "fcoll/takeover.hpp"
#include "mpiio/handle.hpp"

namespace pmembb {

void Handle::inherit(const News& news) {
  auto failure = failure_of([&] {
    if (take_over(job_, group_, *file_, Purpose::kProgram, may_replace(mode_)) == Inheritance::kNothing)
      reader_.begin_without_logs(news, !writable());
  });
  if (!failure) return file_->note_opened_by_program();
  if (failure->cause() != Cause::kIncomplete || !may_replace(mode_)) throw Error(*failure);
  writer_.overwriter().emplace(job_, *file_, *failure);
  adopt(hints_);
}

void Handle::resize_incomplete(FileOffset size) {
  group_.at_root([&] {
    file_->real().truncate(size);
    file_->note_unsynced();
    if (size == 0) give_up_earlier_logs();
  });
  if (size == 0) stop_replacing();
}

void Handle::see_if_replaced(bool closing) {
  const uint64_t print = group_.meet({.sum = writer_.overwriter()->print()}).sum;
  bool replaced = false;
  const auto failure = failure_of([&] {
    if (!group_.is_root()) return;
    replaced = !is_incomplete(job_, file_->real());
    if (replaced || print == 0) return;
    file_->real().revalidate();
    replaced = print == Overwriter::print_of({0, file_->real().status().size});
    if (replaced) give_up_earlier_logs();
  });
  if (group_.meet({.sum = replaced}, failure).sum != 0) return stop_replacing();
  if (!closing || print == 0 || !group_.is_root()) return;
  warn(fmt::format("not all of {} has been written anew, so this still holds: {}", quote(name_),
                   writer_.overwriter()->lack().what()));
}

// Logs out of reach lose only their marks, and are never applied without them.
void Handle::give_up_earlier_logs() {
  Marks marks = Marks::fresh(file_->real());
  const Census census = job_.holders().checked_census(group_, file_->real(), marks);
  job_.holders().call(group_, *file_, census.all, {HolderStep::kSetAside, 1});
  marks.remove_all();
}

void Handle::stop_replacing() {
  {
    const auto lock = exclude_threads();
    writer_.overwriter().reset();
    reader_.forget();
  }
  file_->note_opened_by_program();
  adopt(hints_);
}

}  // namespace pmembb
