#include "fbtl/writer.hpp"

#include "fcoll/direct_change.hpp"
#include "fcoll/drain.hpp"

namespace pmembb {
namespace {

using Logged = Reader::Logged;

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

void Writer::end() {
  if (appender_) appender_->seal();
  rest();
}

void Writer::rest() {
  if (std::exchange(writing_, false)) appender_->log().add_writers(-1);
}

void Writer::write_rest(Pattern pattern, const std::byte* data, uint64_t done) {
  while (true) {
    if (done != 0 && done < pattern.length && pattern.count > 1) {
      write({pattern.start + done, pattern.length - done}, data + done);
      done = pattern.length;
    }
    if (done == pattern.bytes()) return;
    data += done;
    if (done < pattern.length) {
      pattern.start += done;
      pattern.length -= done;
    } else {
      pattern.start += done / pattern.length * pattern.stride;
      pattern.count -= done / pattern.length;
    }
    done = append(pattern, data);
    if (done == 0) done = write_slowly(pattern, data);
  }
}

uint64_t Writer::write_slowly(const Pattern& pattern, const std::byte* data) {
  const Extent first = pattern.piece(0);
  const bool among_first = mode_ == DrainMode::kSync && !appender_ && pattern.count == 1 && direct_writes_left_-- > 0;
  if (among_first || may_bypass(pattern)) {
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
      const Extent part = extent & Extent{extent.first + done, extent.first + done + kLongestDirectWrite};
      touch.renew();
      file_->real().expect(part);
      file_->real().write(part.first, data + done, part.size());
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
  job_.background().start(file_, BackgroundDrain::Goal::kKeepUp, drain_rate_);
}

}  // namespace pmembb
