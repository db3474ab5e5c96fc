// What a handle does to the file as a whole.

#include "mpiio/handle.hpp"

#include "fcoll/claim.hpp"
#include "fcoll/direct_change.hpp"

namespace pmembb {

Handle::Handle(Job& job, MPI_File owner, Group group, std::unique_ptr<RealFile> real, Hints hints)
    : job_(job),
      owner_(owner),
      group_(std::move(group)),
      real_(std::move(real)),
      file_(job, *real_),
      cell_(job, group_),
      reader_(job, group_, *file_, *real_),
      writer_(job, file_.shared(), reader_, group_.alone(), opal_using_threads()),
      hints_(hints),
      agreed_hints_(std::move(hints)) {
  adopt(agreed_hints_);
  claim(job, group_, *file_, Claimant::kProgram);
  if (!group_.alone()) {
    // Later openings have greater numbers, and no two roots the same.
    constexpr int kRankBits = 20;
    opening_ = (job.pool().clock().now() & -(uint64_t{1} << kRankBits)) + group_.root_in_world();
    static std::atomic<uint64_t> last = 0;
    last = opening_ = std::max(opening_, last + (uint64_t{1} << kRankBits));
    group_.comm().broadcast(opening_);
  }
  if (writable() && job.cluster().spans_nodes() && group_.comm().size() == job.cluster().world().size() &&
      group_.leads_node()) {
    release_written(job);
  }
  if (has_mode(MPI_MODE_APPEND)) {
    group_.together([&] { position_ = reader_.size(); });
    set_shared_position(position_);
  }
  count_pending();
}

std::unique_lock<std::mutex> Handle::exclude_threads() {
  return opal_using_threads() ? std::unique_lock(mutex_) : std::unique_lock<std::mutex>();
}

void Handle::require_writable() const {
  if (!writable()) throw Error(Cause::kReadOnly, "{} is open only for reading", quote(owner_->f_filename));
}

void Handle::require_seekable() const {
  if (has_mode(MPI_MODE_SEQUENTIAL)) {
    throw Error(Cause::kUnsupportedOperation, "{} is open for sequential access", quote(owner_->f_filename));
  }
}

MPI_Offset Handle::size() {
  const auto lock = exclude_threads();
  if (atomic_) reader_.forget();
  return static_cast<MPI_Offset>(reader_.size());
}

void Handle::set_size(MPI_Offset size) {
  reporting([&] {
    enter(failure_of([&] { check_resize(size); }), size);
    resize(job_, group_, *file_, size, hints_.drain_hints());
    forget_others();
    count_pending();
  });
}

void Handle::preallocate(MPI_Offset size) {
  reporting([&] {
    enter(failure_of([&] { check_resize(size); }), size);
    group_.at_root([&] {
      if (size == 0) return;
      change_directly(job_, *file_, !job_.sites(*file_).empty(), [&](auto&) {
        RealFile& real = file_->real();
        if (!real.allocate({0, static_cast<FileOffset>(size)}) && std::cmp_less(real.status().size, size))
          real.truncate(size);
      });
    });
    forget_others();
  });
}

void Handle::check_resize(MPI_Offset size) const {
  if (size < 0) throw Error(Cause::kBadArgument, "a file's size cannot be negative");
  require_writable();
  require_seekable();
}

void Handle::forget_others() {
  const auto lock = exclude_threads();
  reader_.forget();
}

// Begins a call that ends the ranks' writes so far.
void Handle::stop_writing(const std::optional<Error>& failure, uint64_t argument) {
  const auto own = failure_of([&] {
    const auto lock = exclude_threads();
    reader_.forget();
    writer_.rest();
  });
  enter(failure ? failure : own, argument);
}

void Handle::persist() {
  group_.together([&] {
    if (const auto failure = failure_of([&] { file_->persist(); })) throw file_->drain_error(*failure);
  });
}

void Handle::make_whole(Thoroughness thoroughness, bool synced) {
  auto failure = failure_of([&] { drain(job_, group_, *file_, thoroughness, hints_.drain_hints(), synced); });
  if (failure) {
    failure->tell();
    failure_of([&] { file_->persist(); });  // The log is all that there is, for now.
    throw Error(*failure);
  }
  group_.together([&] {
    const Counters::Timer timer(file_->counters(), kNanosecondsBlocked);
    const auto failure = failure_of([&] {
      if (!synced) {
        file_->real().flush();
        file_->persist();
      } else if (group_.leads_node()) {
        file_->real().sync();
      }
    });
    if (failure) throw Error(*failure).worth_telling();
  });
}

void Handle::hand_to_background() {
  drain_in_background(job_, group_, file_.shared(), hints_.settings().drain_rate, hints_.drain_hints());
}

void Handle::sync() {
  reporting([&] {
    // An earlier failure is no reason to leave the data unsafe now.
    const auto earlier = failure_of([&] { stop_writing(std::exchange(unreported_, std::nullopt)); });
    const DrainMode mode = hints_.settings().drain;
    if (drains_at_close()) {
      make_whole(Thoroughness::kOwn, true);
    } else if (writable()) {
      const auto behind = mode == DrainMode::kBackground ? file_->failure() : std::nullopt;
      persist();
      // A library may now open the file again, and check its signature with POSIX. Each settling ends the segments.
      if (!std::exchange(has_synced_, true)) settle(job_, group_, *file_);
      if (mode == DrainMode::kBackground) hand_to_background();
      group_.meet({}, behind);
    }
    count_pending();
    if (earlier) throw Error(*earlier);
    status_ = "ok";
  });
}

void Handle::flush(Flush command) {
  if (command == Flush::kWait) {
    make_whole(Thoroughness::kWhole, true);
  } else if (command == Flush::kStart) {
    hand_to_background();
  }
  count_pending();
}

void Handle::note_mode() {
  if (!writable()) return;
  if (const auto log = file_->log()) log->entry().mode = static_cast<uint64_t>(hints_.settings().drain);
  job_.files().remember({file_.shared(), opening_, hints_.drain_hints()});
}

void Handle::close() {
  // Hints that differ between ranks have been put back by now, and must not keep the data from its file.
  if (auto failure = failure_of([&] { enter(failure_of([&] { writer_.end(); })); })) failure->tell();
  note_mode();
  file_.let_go();
  if (has_mode(MPI_MODE_DELETE_ON_CLOSE)) {
    group_.meet();
    failure_of([&] { group_.at_root([&] { remove_file(job_, real_->path()); }); });
    // A file that has another name, or could not be deleted, still needs its data.
    if (group_.meet({.sum = file_->real().status().deleted}).sum != 0) return;
  }
  if (drains_at_close()) {
    make_whole(Thoroughness::kOwn, false);
  } else if (writable()) {
    persist();
    settle(job_, group_, *file_);
    if (hints_.settings().drain == DrainMode::kBackground) hand_to_background();
  }
}

void Handle::abandon() {
  writer_.end();
  note_mode();
  file_.let_go();
  if (has_mode(MPI_MODE_DELETE_ON_CLOSE) && group_.is_root()) remove_file(job_, real_->path());
  if (writable() && hints_.settings().drain == DrainMode::kKeep) {
    file_->persist();
    settle(job_, job_.self(), *file_);
  }
}

}  // namespace pmembb
