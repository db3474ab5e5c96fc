#pragma once

#include "fcoll/borrowed_log.hpp"
#include "fcoll/job.hpp"

namespace pmembb {

// Runs `change`, which alters the real file without going through the log, and makes that known to other nodes' readers
// and to recovery. `has_logs` says whether any node has a deferred log of the file. `change` gets an OwnChange to
// renew.
template <typename Change>
void change_directly(Job& job, BufferedFile& file, bool has_logs, Change&& change) {
  auto log = has_logs ? file.log() : std::nullopt;
  // Unless a log here or a note records this change, after a crash it would pass for someone else's.
  std::optional<BorrowedLog> borrowed;
  if (has_logs && !(log && log->enrolled())) log = borrowed.emplace(job.holders(), file).log();
  const auto failure = failure_of([&] {
    if (has_logs && !log) Marks::add_working_note(file.real(), job.pool().id());
    BufferedFile::OwnChange own_change(file, log, BufferedFile::OwnChange::Known::kToThisNode);
    change(own_change);
    file.note_unsynced();
    if (job.cluster().spans_nodes()) file.publish();
  });
  if (has_logs) job.pool().state().local_changes.add(1);
  if (failure) throw Error(*failure);
}

}  // namespace pmembb
