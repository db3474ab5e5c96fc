#include "fbtl/deferred_writer.hpp"

#include "fbtl/direct_write.hpp"
#include "fcoll/drain.hpp"
#include "logstore/drain/burst_drain.hpp"
#include "logstore/drain/reclaim.hpp"

namespace pmembb {

DeferredWriter::~DeferredWriter() {
  if (auto failure = failure_of([&] { rest(); })) failure->worth_telling().tell();
}

void DeferredWriter::set_mode(DrainMode mode, const BackgroundDrain::Order& keep_up) {
  mode_ = mode;
  keep_up_ = keep_up;
  if (writing_ && appender_->log().exists()) appender_->log().entry().mode = static_cast<uint64_t>(mode);
}

void DeferredWriter::end() {
  if (appender_) appender_->seal();
  rest();
}

void DeferredWriter::rest() {
  if (std::exchange(writing_, false)) appender_->log().add_writers(-1);
}

uint64_t DeferredWriter::write_slowly(const Pattern& pattern, const std::byte* data) {
  while (pattern.bounds().end <= kEndOfLog && begin_writing()) {
    if (const uint64_t done = appender_->append(pattern, data)) {
      file_->counters().add(kBytesLogged, done);
      return done;
    }
    if (!get_room(pattern)) break;
  }
  reader_.forget();  // Other nodes may have begun logs that no message has told of.
  write_past_logs(job_, *file_, reader_, pattern, data);
  return pattern.bytes();
}

bool DeferredWriter::begin_writing() {
  if (writing_ && appender_->log().live() && appender_->log().enrolled()) return true;
  rest();
  // Without an agent to answer for them, other nodes would have to wait for a rank to get at the records.
  const bool spans_nodes = job_.cluster().spans_nodes();
  if (spans_nodes && !job_.agent().serves_other_nodes()) return false;
  auto log = job_.holders().begin_writing(*file_, mode_, root_node_);
  while (!log && FileLog::all(job_.pool()).size() == job_.pool().geometry().file_count && make_room(job_)) {
    file_->counters().add(kPoolFull, 1);
    log = job_.holders().begin_writing(*file_, mode_, root_node_);
  }
  if (!log) return false;
  if (!appender_ || appender_->log().token() != log->token()) {
    appender_.emplace(*log);
    if (partial_) log->set_joint_flag(FileEntry::kPartialWriters, true);
    if (spans_nodes) job_.background().share(*file_);
  }
  // The node's bursts are older than what follows, and no new one can begin while this log exists.
  if (auto failure = failure_of([&] { drain_all_bursts(*file_); })) {
    log->add_writers(-1);
    throw Error(*failure);
  }
  writing_ = true;
  keep_up();
  return true;
}

// False if the log cannot take the write. True may only mean that it is worth trying again.
bool DeferredWriter::get_room(const Pattern& pattern) {
  keep_up();
  FileLog& log = appender_->log();
  reclaim_if_due();
  const bool grown = appender_->grow(pattern);
  if (grown && log.is_member()) keep_parity_up();
  if (grown || !log.live() || !log.enrolled()) return true;

  const Counters::Timer timer(file_->counters(), kNanosecondsBlocked);
  if (log.frozen()) {
    job_.pool().pause();
    return true;
  }
  if (is_undecided(log.state())) {
    finish_interrupted_drain(job_.holders(), job_.self(), *file_);
    return true;
  }
  if (appender_->grow(pattern)) return true;  // It was frozen a moment ago.
  file_->counters().add(kPoolFull, 1);
  return make_room(job_) || appender_->grow(pattern);
}

// The intake that this writer has added itself counts, so that only one of the node's writers takes each look.
void DeferredWriter::reclaim_if_due() {
  FileLog& log = appender_->log();
  if (!is_due_for_reclaiming(log, appender_->take_last_intake()) || !is_mostly_overwritten(log)) return;
  failure_of([&] {  // The space then stays in use until a drain.
    if (const auto lock = DrainLock::take_unless_wanted(log)) reclaim_overwritten(log);
  });
}

void DeferredWriter::keep_parity_up() {
  constexpr uint64_t kBatch = 16 * kMiB;
  const uint64_t intake = appender_->log().entry().intake;
  if (intake - covered_intake_ < std::min(kBatch, job_.pool().geometry().size / 16)) return;
  covered_intake_ = intake;
  job_.background().protect(*file_);
}

void DeferredWriter::keep_up() {
  if (mode_ == DrainMode::kBackground) job_.background().start(*file_, keep_up_);
}

}  // namespace pmembb
