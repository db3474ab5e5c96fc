#pragma once

#include "fbtl/reader.hpp"
#include "logstore/log/appender.hpp"

namespace pmembb {

// Writes for one handle in the deferred modes: to the node's deferred log, making room there if need be, else to the
// real file. Its calls return the bytes done, which are whole pieces or a part of the first. Not thread-safe.
class DeferredWriter {
 public:
  DeferredWriter(Job& job, const Group& group, const std::shared_ptr<BufferedFile>& file, Reader& reader)
      : job_(job),
        file_(file),
        reader_(reader),
        partial_(group.node_count() < job.cluster().directory().size()),
        root_node_(group.node_count() > 1 ? std::optional(job.cluster().node_of(group.root_in_world()))
                                          : std::nullopt) {}
  ~DeferredWriter();

  void set_mode(DrainMode mode, const BackgroundDrain::Order& keep_up);

  // Makes no system call. 0 if `write_slowly` must be called.
  uint64_t append(const Pattern& pattern, const std::byte* data) {
    return writing_ && pattern.bounds().end <= kEndOfLog ? appender_->append(pattern, data) : 0;
  }
  uint64_t write_slowly(const Pattern& pattern, const std::byte* data);

  // Tells readers on other nodes that they may stop polling for this handle, until it writes again.
  void rest();
  // The same, for a handle that is closing.
  void end();

 private:
  bool begin_writing();
  bool get_room(const Pattern& pattern);
  void reclaim_if_due();
  void keep_up();
  void keep_parity_up();

  Job& job_;
  const std::shared_ptr<BufferedFile>& file_;
  Reader& reader_;
  const bool partial_;                       // The handle lacks some of the job's nodes.
  const std::optional<uint32_t> root_node_;  // Of a handle on several nodes.
  DrainMode mode_ = DrainMode::kSync;
  BackgroundDrain::Order keep_up_;
  std::optional<Appender> appender_;
  uint64_t covered_intake_ = 0;  // The log's, when parity was last asked for.
  bool writing_ = false;         // Counted among the log's writers.
};

}  // namespace pmembb
