#include "fbtl/writer.hpp"

#include "fcoll/direct_change.hpp"
#include "fcoll/drain.hpp"
#include "logstore/node_drain.hpp"

namespace pmembb {
namespace {

using Logged = Reader::Logged;

// When the data has to be in the real file by the next sync anyway, a write of this size gains nothing from the log.
constexpr uint64_t kBypass = 256 * kKiB;
// Each part of a long write to the real file is announced anew.
constexpr uint64_t kLongestDirectWrite = 256 * kMiB;

}  // namespace

Writer::~Writer() {
  if (auto failure = failure_of([&] { rest(); })) failure->worth_telling().tell();
}

void Writer::set_mode(DrainMode mode, uint64_t drain_rate) {
  mode_ = mode;
  drain_rate_ = drain_rate;
  if (writing_ && appender_->log().exists()) appender_->log().entry().mode = static_cast<uint64_t>(mode);
}

void Writer::rest() {
  if (std::exchange(writing_, false)) appender_->log().add_writers(-1);
}

void Writer::write(Pattern pattern, const std::byte* data) {
  const bool usual = (mode_ != DrainMode::kSync || pattern.length < kBypass) && pattern.bounds().end <= kEndOfLog;
  while (pattern.count != 0) {
    uint64_t done = usual && writing_ ? appender_->append(pattern, data) : 0;
    if (done != 0) {
      counters_.add(kBytesLogged, done);
      if (done == pattern.bytes()) return;
    } else {
      done = write_slowly(pattern, data);
    }
    if (done < pattern.length && pattern.count == 1) {
      pattern = {pattern.start + done, pattern.length - done};
      data += done;
      continue;
    }
    if (done < pattern.length) {
      write({pattern.start + done, pattern.length - done}, data + done);
      done = pattern.length;
    }
    data += done;
    pattern.start += done / pattern.length * pattern.stride;
    pattern.count -= done / pattern.length;
  }
}

uint64_t Writer::write_slowly(const Pattern& pattern, const std::byte* data) {
  const Extent first = pattern.piece(0);
  if (mode_ == DrainMode::kSync && pattern.length >= kBypass) {
    const Logged logged = reader_.logged(first, false);
    const bool clear = logged == Logged::kNothing || logged == Logged::kElsewhere;
    // What the real file refuses goes to the log, and the next sync reports if it still does.
    if (clear && !failure_of([&] { write_through(first, data, logged); })) return first.size();
  }
  while (pattern.bounds().end <= kEndOfLog && begin_writing()) {
    if (const uint64_t done = appender_->append(pattern, data)) {
      counters_.add(kBytesLogged, done);
      return done;
    }
    if (!get_room(pattern)) break;
  }
  // Older logged bytes would hide these, and be drained over them.
  Logged logged = reader_.logged(pattern.bounds(), true);
  while (logged == Logged::kThere) {
    drain(job_, job_.self(), *file_, Thoroughness::kWhole);
    logged = reader_.logged(pattern.bounds(), true);
  }
  for (uint64_t index = 0; index < pattern.count; ++index) {
    write_through(pattern.piece(index), data + index * pattern.length, logged);
  }
  return pattern.bytes();
}

uint64_t Writer::write_through(const Extent& extent, const std::byte* data, Logged logged) {
  change_directly(job_, *file_, logged != Logged::kNothing, [&](BufferedFile::Touch& touch) {
    for (uint64_t done = 0; done < extent.size(); done += kLongestDirectWrite) {
      touch.renew();
      file_->real().write(extent.first + done, data + done, std::min(kLongestDirectWrite, extent.size() - done));
    }
  });
  counters_.add(kBytesWrittenThrough, extent.size());
  return extent.size();
}

bool Writer::begin_writing() {
  if (writing_ && appender_->log().live()) return true;
  writing_ = false;
  auto log = file_->begin_writing(mode_);
  while (!log && FileLog::all(job_.pool()).size() == job_.pool().geometry().file_count && make_room(job_)) {
    counters_.add(kPoolFull, 1);
    log = file_->begin_writing(mode_);
  }
  if (!log) return false;
  if (!appender_ || appender_->log().token() != log->token()) appender_.emplace(*log);
  writing_ = true;
  keep_up();
  return true;
}

// False if the log cannot take the write. True may only mean that it is worth trying again.
bool Writer::get_room(const Pattern& pattern) {
  job_.serve_others();
  keep_up();
  FileLog& log = appender_->log();
  if (appender_->grow(pattern) || !log.live()) return true;

  const Counters::Timer timer(counters_, kNanosecondsBlocked);
  if (log.frozen()) {
    job_.pool().pause();
    return true;
  }
  if (appender_->grow(pattern)) return true;  // It was frozen a moment ago.
  counters_.add(kPoolFull, 1);
  return make_room(job_) || appender_->grow(pattern);
}

void Writer::keep_up() {
  if (mode_ != DrainMode::kSync && mode_ != DrainMode::kBackground) return;
  // Fresh pages cost more than a drain to the page cache, and this one is due by the next sync anyway.
  if (mode_ == DrainMode::kSync && write_behind_overdue(appender_->log()) >= 0 && appender_->next_is_cold() &&
      !file_->failure()) {
    write_behind(*file_, appender_->log());
  }
  job_.background().start(file_, BackgroundDrain::Goal::kKeepUp, drain_rate_);
}

}  // namespace pmembb
