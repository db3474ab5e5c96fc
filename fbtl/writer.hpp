#pragma once

#include "fbtl/reader.hpp"
#include "logstore/log/appender.hpp"

namespace pmembb {

// Writes for one handle: to the node's log, making room there if need be, else to the real file. Not thread-safe.
class Writer {
 public:
  // `alone` says that the handle is this rank's own, and `threads` whether other handles of the file may be written
  // meanwhile.
  Writer(Job& job, const std::shared_ptr<BufferedFile>& file, Reader& reader, bool alone, bool threads)
      : job_(job),
        mailbox_(job.cluster().mailbox()),
        file_(file),
        counters_(file_->counters()),
        reader_(reader),
        threads_(threads),
        direct_writes_left_(alone ? kFewWrites : 0) {}
  ~Writer();

  void set_mode(DrainMode mode, uint64_t drain_rate);

  void write(const View& view, uint64_t position, const std::byte* data, uint64_t bytes) {
    // The clock that came ahead of the program's last message may still be waiting, and the stamp must exceed it.
    if (mailbox_ != nullptr) mailbox_->poll(true);
    view.walk(position, bytes, [&](const Pattern& pattern) {
      write(pattern, data);
      data += pattern.bytes();
      return true;
    });
  }

  // Tells readers on other nodes that they may stop polling for this handle, until it writes again.
  void rest();
  // The same, for a handle that is closing.
  void end();

 private:
  // When the data has to be in the real file by the next sync anyway, a write of this size gains nothing from the log.
  static constexpr uint64_t kBypass = 256 * kKiB;
  // Nor does a file of one rank that takes only this many writes.
  static constexpr int kFewWrites = 8;

  void write(const Pattern& pattern, const std::byte* data) {
    if (const uint64_t done = append(pattern, data); done != pattern.bytes()) write_rest(pattern, data, done);
  }
  bool may_bypass(const Pattern& pattern) const { return mode_ == DrainMode::kSync && pattern.length >= kBypass; }
  void write_rest(Pattern pattern, const std::byte* data, uint64_t done);

  // These return the bytes done: whole pieces, or part of the first.
  uint64_t append(const Pattern& pattern, const std::byte* data) {
    if (!writing_ || may_bypass(pattern) || pattern.bounds().end > kEndOfLog) return 0;
    const uint64_t done = appender_->append(pattern, data);
    threads_ ? counters_.add(kBytesLogged, done) : counters_.add_alone(kBytesLogged, done);
    return done;
  }
  uint64_t write_slowly(const Pattern& pattern, const std::byte* data);
  uint64_t write_through(const Extent& extent, const std::byte* data, Reader::Logged logged);

  bool begin_writing();
  bool get_room(const Pattern& pattern);
  void keep_up();

  Job& job_;
  Mailbox* const mailbox_;
  const std::shared_ptr<BufferedFile>& file_;
  Counters& counters_;
  Reader& reader_;
  const bool threads_;
  int direct_writes_left_;
  DrainMode mode_ = DrainMode::kSync;
  uint64_t drain_rate_ = 0;
  std::optional<Appender> appender_;
  bool writing_ = false;  // Counted among the log's writers.
};

}  // namespace pmembb
