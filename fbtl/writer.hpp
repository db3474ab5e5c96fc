#pragma once

#include "fbtl/reader.hpp"
#include "logstore/appender.hpp"

namespace pmembb {

// Writes for one handle: to the node's log, making room there if need be, else to the real file. Not thread-safe.
class Writer {
 public:
  Writer(Job& job, const std::shared_ptr<BufferedFile>& file, Reader& reader)
      : job_(job), mailbox_(job.cluster().mailbox()), file_(file), counters_(file_->counters()), reader_(reader) {}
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

 private:
  void write(Pattern pattern, const std::byte* data);
  // These return the bytes done: whole pieces, or part of the first.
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
  DrainMode mode_ = DrainMode::kSync;
  uint64_t drain_rate_ = 0;
  std::optional<Appender> appender_;
  bool writing_ = false;  // Counted among the log's writers.
};

}  // namespace pmembb
