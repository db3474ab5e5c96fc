// What a handle does to the file as a whole.

#include "mpiio/handle.hpp"

#include <absl/strings/match.h>
#include <sys/stat.h>

#include <filesystem>

#include "base/host.hpp"
#include "fcoll/direct_change.hpp"
#include "fcoll/joint_bursts.hpp"
#include "fcoll/size_at_close.hpp"

namespace pmembb {

namespace {

bool has_threads() {
  int level = MPI_THREAD_SINGLE;
  check(PMPI_Query_thread(&level));
  return level == MPI_THREAD_MULTIPLE;
}

}  // namespace

std::string path_of(const std::string& name) {
  for (const char* prefix : {"ufs:", "nfs:", "xfs:", "lustre:", "gpfs:", "panfs:"}) {
    if (absl::StartsWithIgnoreCase(name, prefix)) return name.substr(strlen(prefix));
  }
  return name;
}

Handle::Handle(Job& job, const OpenRequest& request, Group group, std::shared_ptr<RealFile> real, Hints hints,
               const News& news)
    : job_(job),
      name_(request.name),
      mode_(request.mode),
      threads_(has_threads()),
      group_(std::move(group)),
      real_(std::move(real)),
      file_(job, real_),
      cell_(job, group_),
      reader_(job, *file_, *real_),
      writer_(job, group_, file_.shared(), reader_, threads_),
      hints_(hints),
      agreed_hints_(std::move(hints)) {
  const std::filesystem::path path = path_of(name_);
  if (struct stat status{};
      has_mode(MPI_MODE_DELETE_ON_CLOSE) && lstat(path.c_str(), &status) == 0 && S_ISLNK(status.st_mode)) {
    link_to_delete_ = canonical_path(path.parent_path() / ".") / path.filename();
  }
  adopt(agreed_hints_);
  inherit(news);
  if (job.cluster().spans_nodes() && group_.leads_node() && job.pool().knows_of_deferred_logs()) {
    failure_of([&] {
      if (file_->log_of_this_job()) job.background().share(*file_);
    });
  }
  look_for_posix_descriptors();
  join_sets();
  if (!group_.alone()) {
    open_id_ = job.next_open_id();
    group_.comm().broadcast(open_id_);
    if (writable()) job_.files().remember({file_.shared(), open_id_, hints_.drain_hints()});
  }
  if (has_mode(MPI_MODE_APPEND)) {
    group_.together([&] { position_ = reader_.size(); });
    set_shared_position(position_);
  }
  if (hints_.settings().prefetch && !is_replacing()) job.cache().prefetch(group_, *real_, hints_.settings().cache);
  count_pending();
}

std::unique_lock<std::mutex> Handle::exclude_threads() {
  return threads_ ? std::unique_lock(mutex_) : std::unique_lock<std::mutex>();
}

void Handle::require_writable() const {
  if (!writable()) throw Error(Cause::kReadOnly, "{} is open only for reading", quote(name_));
}

void Handle::require_seekable() const {
  if (has_mode(MPI_MODE_SEQUENTIAL)) {
    throw Error(Cause::kUnsupportedOperation, "{} is open for sequential access", quote(name_));
  }
}

MPI_Offset Handle::size() {
  const auto lock = exclude_threads();
  if (atomic_) reader_.forget();
  return static_cast<MPI_Offset>(lacks_data() ? real_->status().size : reader_.size());
}

void Handle::set_size(MPI_Offset size) {
  reporting([&] {
    enter_to_resize(size);
    const auto logged_end = [&] {
      const auto lock = exclude_threads();
      reader_.forget();
      return reader_.has_deferred_logs() ? std::optional(reader_.logged_end()) : std::nullopt;
    };
    is_replacing() ? resize_incomplete(size) : resize(job_, group_, *file_, size, hints_.drain_hints(), logged_end);
    forget_others();
    count_pending();
  });
}

void Handle::preallocate(MPI_Offset size) {
  reporting([&] {
    enter_to_resize(size);
    group_.at_root([&] {
      if (size == 0) return;
      change_directly(job_, *file_, !is_replacing() && !job_.holders().of(group_, *file_).empty(), [&](auto&) {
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

void Handle::enter_to_resize(MPI_Offset size) {
  const auto bad = failure_of([&] { check_resize(size); });
  if (const auto amiss = telling_program([&] { return enter_ending_bursts(bad, size); })) throw Error(*amiss);
  if (is_replacing()) see_if_replaced(false);
}

void Handle::forget_others() {
  const auto lock = exclude_threads();
  reader_.forget();
  real_->drop_bypassed_pages();  // The stock component resizes the file on every node.
}

bool Handle::end_other_bursts() {
  job_.bursts().end_all(writable() ? &*file_ : nullptr);
  return writable() && file_->burst_log() && !file_->failure();
}

void Handle::enter(std::optional<Error> failure, uint64_t argument) {
  if (!orders_nodes()) return void(agree(std::move(failure), argument, 0));
  const Bursts::Hold hold(job_.bursts());
  uint64_t bursts = 1;
  failure = failure_of([&] { bursts = agree(std::move(failure), argument, end_other_bursts() ? 1 : 0); });
  // The data stays in the log, and a sync or close reports.
  if (bursts != 0) failure_of([&] { end_bursts_together(job_, group_, *file_, hints_.drain_hints()); });
  if (failure) throw Error(*failure);
}

std::optional<Error> Handle::enter_ending_bursts(std::optional<Error> failure, uint64_t argument) {
  constexpr uint64_t kDeferred = uint64_t{1} << 32;
  const Bursts::Hold hold(job_.bursts());
  if (orders_nodes()) end_other_bursts();
  if (job_.cluster().spans_nodes() && group_.leads_node()) job_.agent().connect();  // In case it has died.
  const bool has_burst = writable() && file_->burst_log();
  const uint64_t own = (has_burst ? 1 : 0) + (job_.pool().knows_of_deferred_logs() ? kDeferred : 0);
  uint64_t counts = 1 + kDeferred;
  failure = failure_of([&] { counts = agree(std::move(failure), argument, own); });
  may_have_deferred_logs_ = counts >= kDeferred;
  if (counts % kDeferred == 0) {
    failure_of([&] { job_.bursts().end(*file_); });  // The file keeps a failure for `make_whole`.
  } else if (auto stuck = failure_of([&] { end_bursts_together(job_, group_, *file_, hints_.drain_hints()); })) {
    stuck->tell();
    failure_of([&] { file_->persist(); });  // The log is all that there is, for now.
    throw Error(*stuck);
  }
  return failure;
}

// Begins a call that ends the ranks' writes so far.
std::optional<Error> Handle::stop_writing(const std::optional<Error>& failure, uint64_t argument) {
  const auto own = failure_of([&] {
    const auto lock = exclude_threads();
    reader_.forget();
    writer_.deferred().rest();
  });
  return enter_ending_bursts(failure ? failure : own, argument);
}

std::optional<Error> Handle::take_lost_write() {
  job_.background().failure(*file_);
  return file_->take_lost_write();
}

uint64_t Handle::persist() {
  bool is_member = false;
  const auto failure = failure_of([&] {
    const auto log = group_.leads_node() && job_.pool().has_members() ? file_->log() : std::nullopt;
    is_member = log && log->is_member();
    file_->persist();
    if (const auto lost = take_lost_write()) throw Error(*lost);
  });
  return group_.meet({.sum = is_member}, failure ? std::optional(file_->drain_error(*failure)) : std::nullopt).sum;
}

void Handle::make_whole(Thoroughness thoroughness, bool synced) {
  auto failure = failure_of([&] {
    if (may_have_deferred_logs_ && !is_replacing())
      drain(job_, group_, *file_, thoroughness, hints_.drain_hints(), synced);
  });
  if (failure) {
    failure->tell();
    failure_of([&] { file_->persist(); });  // The log is all that there is, for now.
    throw Error(*failure);
  }
  group_.together([&] {
    const Counters::Timer timer(file_->counters(), kNanosecondsBlocked);
    const auto failure = failure_of([&] {
      if (!synced) {
        file_->write_back(false);
        file_->persist();
      } else if (group_.leads_node()) {
        file_->write_back(true);
      }
      if (const auto lost = take_lost_write()) throw Error(*lost);
    });
    if (failure) throw Error(*failure).worth_telling();
  });
  file_->set_failure(std::nullopt);
}

void Handle::hand_to_background() {
  if (is_replacing()) return;
  // Without an order, the end of the job drains the file.
  failure_of([&] {
    if (group_.leads_node()) job_.background().start(*file_, background_order(BackgroundDrain::Goal::kFinish));
  });
}

void Handle::look_for_posix_descriptors() {
  if (!job_.is_guarded() || !writable() || hints_.settings().drain == DrainMode::kSync) return;
  const bool any = group_.meet({.sum = job_.program_has_open(real_->id())}).sum != 0;
  if (std::exchange(open_with_posix_, any) != any) adopt(hints_);
}

void Handle::show_size_to_stat() {
  if (!job_.is_guarded() || !group_.is_root()) return;
  failure_of([&] {  // The data is safe all the same.
    if (const FileOffset end = size(); end > file_->real().status().size)
      change_directly(job_, *file_, true, [&](auto&) { file_->real().allocate({end - 1, end}); });
  });
}

void Handle::make_safe() {
  look_for_posix_descriptors();
  if (drains_at_close()) {
    make_whole(Thoroughness::kOwn, true);
    if (is_replacing()) see_if_replaced(false);
    return join_sets();
  }
  if (!writable()) return;
  const bool in_background = drain_mode() == DrainMode::kBackground;
  const auto behind = in_background ? job_.background().failure(*file_) : std::nullopt;
  const uint64_t member_nodes = persist();
  // A library may now open the file again, and check its signature with POSIX. Doing so seals the segments.
  std::exchange(has_synced_, true) ? show_size_to_stat() : write_size_and_first_block(job_, group_, *file_);
  if (protect_or_drain(member_nodes)) {
    losses_ = 0;  // The sets may have fallen apart.
    adopt(hints_);
    join_sets();
  }
  if (in_background) hand_to_background();
  group_.meet({}, behind);
}

void Handle::sync() {
  reporting([&] {
    // An earlier failure is no reason to leave the data unsafe now.
    const auto earlier = telling_program([&] {
      auto amiss = stop_writing(std::exchange(unreported_, std::nullopt));
      make_safe();
      return amiss;
    });
    file_->set_program_told(false);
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
  if (!writable() || is_replacing()) return;
  if (const auto log = file_->log()) log->entry().mode = static_cast<uint64_t>(drain_mode());
  job_.files().remember({file_.shared(), open_id_, hints_.drain_hints()});
}

void Handle::delete_file() { remove_file(job_, link_to_delete_.empty() ? real_->path() : link_to_delete_); }

void Handle::close() {
  const auto failure = failure_of([&] { finish_closing(); });
  if (!failure) return;
  // One rank that has been given an error for the file is enough for the program to know.
  file_->set_program_told(group_.meet({.sum = file_->program_told() ? 1U : 0U}).sum != 0);
  throw Error(*failure);
}

void Handle::finish_closing() {
  // Hints that differ between ranks have been put back by now, and must not keep the data from its file.
  const auto stuck = failure_of([&] {
    if (auto amiss = enter_ending_bursts(failure_of([&] { writer_.deferred().end(); }))) amiss->tell();
  });
  note_mode();
  file_.let_go();
  if (has_mode(MPI_MODE_DELETE_ON_CLOSE)) {
    group_.meet();
    failure_of([&] { group_.at_root([&] { delete_file(); }); });
    if (group_.leads_node()) failure_of([&] { real_->revalidate_names(); });
    // A file that has another name, or could not be deleted, still needs its data.
    bool deleted = false;
    failure_of([&] { deleted = file_->real().status().deleted && !real_->opened_nameless(); });
    if (group_.meet({.sum = deleted}).sum != 0) return;
  }
  if (stuck && writable()) throw Error(*stuck);
  look_for_posix_descriptors();
  if (drains_at_close()) {
    make_whole(Thoroughness::kOwn, hints_.settings().redundancy != 0);
    if (is_replacing()) see_if_replaced(true);
  } else if (writable()) {
    const uint64_t member_nodes = persist();
    write_size_and_first_block(job_, group_, *file_);
    protect_or_drain(member_nodes);
    if (drain_mode() == DrainMode::kBackground) hand_to_background();
    if (group_.is_root() && member_nodes != 0) disband_if_idle(job_, job_.self(), *file_);
  }
  if (writable() && hints_.settings().cache && !is_replacing())
    job_.cache().keep_written(group_, *real_, writer_.written());
}

void Handle::abandon() {
  writer_.deferred().end();
  note_mode();
  file_.let_go();
  if (has_mode(MPI_MODE_DELETE_ON_CLOSE) && group_.is_root()) delete_file();
  if (writable() && drain_mode() == DrainMode::kKeep) {
    file_->persist();
    write_size_and_first_block(job_, job_.self(), *file_);
  }
  job_.bursts().end(*file_);
  if (auto lost = take_lost_write()) throw lost->worth_telling();
}

}  // namespace pmembb
