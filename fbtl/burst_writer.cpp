#include "fbtl/burst_writer.hpp"

#include <sys/resource.h>

#include "base/host.hpp"
#include "fbtl/direct_write.hpp"
#include "logstore/drain/burst_drain.hpp"

namespace pmembb {
namespace {

// On a disk, each change to the pool's tables waits for a write-back. A drain between nodes takes a dozen messages.
uint64_t cost_of_a_log(Job& job) {
  if (job.pool().medium().kind() == MediumKind::kDisk) return kSecond / 200;
  return job.cluster().spans_nodes() ? 600'000 : 200'000;
}

}  // namespace

BurstWriter::BurstWriter(Job& job, const std::shared_ptr<BufferedFile>& file, Reader& reader)
    : job_(job),
      file_(file),
      reader_(reader),
      state_(job.pool().state()),
      held_back_(job.cluster().spans_nodes() && file->real().file_system().cached_by_node()),
      cadence_(cost_of_a_log(job)) {}

uint64_t BurstWriter::write_slowly(const Pattern& pattern, const std::byte* data) {
  if (round_ != file_->burst_round()) {
    leave_burst();
    round_ = held_back_ ? job_.bursts().register_file(file_) : file_->burst_round();
  }
  if (const uint64_t step = job_.bursts().note_write(); std::exchange(step_, step) != step && !appender_)
    cadence_.restart();
  remote_changes_ = state_.remote_changes;
  uint64_t done = 0;
  if (reader_.has_deferred_logs()) {
    // Their records are ordered between nodes by stamps, which a burst would know nothing of.
    leave_burst();
    write_past_logs(job_, *file_, reader_, pattern, data);
    done = pattern.bytes();
  } else if (appender_ && loggable(pattern)) {
    done = continue_burst(pattern, data);
  }
  if (done == 0) done = write_first_piece(pattern, data);
  if (appender_) deadline_ = job_.pool().clock().now() + cadence_.longest_gap(done);
  // Another thread may have ended the round in the middle of this write.
  if (held_back_ && round_ != file_->burst_round()) job_.bursts().register_file(file_);
  return done;
}

// 0 if the burst is over.
uint64_t BurstWriter::continue_burst(const Pattern& pattern, const std::byte* data) {
  const bool late = job_.pool().clock().now() > deadline_ && !cadence_.many(pattern.count);
  const bool over = late && (was_late_ || appender_->sealed());
  const uint64_t done = over ? 0 : append_to_new_room(pattern, data);
  if (done == 0) {
    leave_burst();
    return 0;
  }
  // One late write may be a lone one, or the rank may just have lost its core. So it goes to both places.
  for (uint64_t offset = 0; late && offset < done; offset += pattern.length) {
    const FileOffset first = pattern.piece(offset / pattern.length).first;
    write_directly(*file_, appender_->log(), {first, first + std::min(pattern.length, done)}, data + offset);
  }
  was_late_ = late;
  return done;
}

// 0 if the log cannot take the write.
uint64_t BurstWriter::append_to_new_room(const Pattern& pattern, const std::byte* data) {
  uint64_t done = 0;
  while ((done = appender_->append(pattern, data)) == 0) {
    job_.bursts().make_room(*file_);
    if (!appender_->grow(pattern)) {
      file_->counters().add(kPoolFull, 1);
      if (appender_->log().segments().empty()) return 0;
      drain_all_bursts(*file_);
      if (!appender_->grow(pattern)) return 0;
    }
    // Whoever ends the round, or begins a deferred log, seals the segments afterwards. So either it has seen this
    // segment, or its change shows here.
    const bool watched = !failure_of([&] { job_.bursts().watch(file_, appender_->log()); });
    if (!watched || round_ != file_->burst_round() || reader_.has_deferred_logs() || file_->failure()) return 0;
  }
  cadence_.note_logged(std::max<uint64_t>(done / pattern.length, 1));
  file_->counters().add(kBytesLogged, done);
  return done;
}

uint64_t BurstWriter::write_first_piece(const Pattern& pattern, const std::byte* data) {
  const Extent piece = pattern.piece(0);
  const bool timed = !appender_ && loggable(pattern) && cadence_.times_next(pattern.count - 1);
  // Looking through the other ranks' bursts is part of the write's cost. It must not pass for a pause of the program's.
  uint64_t start = timed ? nanoseconds() : 0;
  if (nodes_burst_log() && reader_.logged(piece)) {
    drain_all_bursts(*file_);
    start = nanoseconds();
  }
  write_directly(*file_, burst_log_, piece, data);
  if (timed && cadence_.note_direct(start, nanoseconds(), pattern.count - 1)) {
    begin_burst(piece, data);
  }
  return piece.size();
}

void BurstWriter::begin_burst(const Extent& written, const std::byte* data) {
  const auto log = job_.bursts().begin(file_, written, data, cadence_.write_time());
  if (!log) return cadence_.give_up();
  appender_.emplace(*log);
  drain_time_at_start_ = drain_time();
  cadence_.begin_burst(written.size());
  was_late_ = false;
  // A write past the limit must fail by itself, as with stock, and not in a drain.
  end_of_log_ = std::min(kEndOfLog, resource_limit(RLIMIT_FSIZE));
}

void BurstWriter::leave_burst() {
  if (appender_) appender_->seal();
  appender_.reset();
  cadence_.restart(drain_time() - drain_time_at_start_);
}

uint64_t BurstWriter::drain_time() const {
  return std::max(file_->counters()[kNanosecondsBlocked], file_->counters()[kNanosecondsDraining]);
}

const std::optional<FileLog>& BurstWriter::nodes_burst_log() {
  if (const uint64_t version = state_.files_version; std::exchange(files_version_, version) != version) {
    burst_log_ = file_->burst_log();
  }
  return burst_log_;
}

}  // namespace pmembb
