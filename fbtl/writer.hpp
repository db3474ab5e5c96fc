#pragma once

#include "fbtl/burst_writer.hpp"
#include "fbtl/deferred_writer.hpp"
#include "fbtl/overwriter.hpp"

namespace pmembb {

// Writes for one handle, in the way that its drain mode asks for. Not thread-safe.
class Writer {
 public:
  // `threads` says whether other handles of the file may be written meanwhile.
  Writer(Job& job, const Group& group, const std::shared_ptr<BufferedFile>& file, Reader& reader, bool threads)
      : mailbox_(job.cluster().mailbox()),
        counters_(file->counters()),
        threads_(threads),
        bursts_(job, file, reader),
        deferred_(job, group, file, reader) {}

  void set_mode(DrainMode mode, const BackgroundDrain::Order& keep_up);

  void write(const View& view, uint64_t position, const std::byte* data, uint64_t bytes) {
    // The clock that came ahead of the program's last message may still be waiting, and the stamp must exceed it.
    if (mailbox_ != nullptr) mailbox_->poll(true);
    view.walk(position, bytes, [&](const Pattern& pattern) {
      written_ |= pattern.bounds();
      write(pattern, data);
      data += pattern.bytes();
      return true;
    });
  }

  // The bounds of all its writes.
  const Extent& written() const { return written_; }
  BurstWriter& bursts() { return bursts_; }
  DeferredWriter& deferred() { return deferred_; }
  // While there is one, it takes the writes. The mode must be `sync` then.
  std::optional<Overwriter>& overwriter() { return overwriter_; }
  const std::optional<Overwriter>& overwriter() const { return overwriter_; }

 private:
  void write(const Pattern& pattern, const std::byte* data) {
    if (const uint64_t done = append(pattern, data); done != pattern.bytes()) write_rest(pattern, data, done);
  }
  void write_rest(Pattern pattern, const std::byte* data, uint64_t done);

  // Returns the bytes done: whole pieces, or part of the first.
  uint64_t append(const Pattern& pattern, const std::byte* data) {
    const uint64_t done = defers_ ? deferred_.append(pattern, data) : bursts_.append(pattern, data);
    threads_ ? counters_.add(kBytesLogged, done) : counters_.add_alone(kBytesLogged, done);
    return done;
  }

  Mailbox* const mailbox_;
  Counters& counters_;
  const bool threads_;
  bool defers_ = false;
  Extent written_ = kNowhere;
  BurstWriter bursts_;
  DeferredWriter deferred_;
  std::optional<Overwriter> overwriter_;
};

}  // namespace pmembb
