#pragma once

#include "logstore/file/real_file.hpp"
#include "logstore/log/file_log.hpp"

namespace pmembb {

// A burst log's evidence of whose real file it is: the file's size and modification time, and checksums of a few
// stretches that the log's writers had just written to it. Once the job is dead, the log is applied only while the file
// still agrees. It is a reference into the pool, which any thread and process of the node may use.
class Witness {
 public:
  explicit Witness(const FileLog& log)
      : log_(log), entry_(log.pool().at<WitnessEntry>(log.pool().geometry().witness(log.slot()))) {}

  // Notes the file's size and time as they are now, while the job is alive to answer for them.
  void observe(const RealFile& file);
  // Notes bytes that this process has just written to the file.
  void add_sample(const Extent& extent, const std::byte* data);
  // To be called before this node writes to the file. It gives up the samples there.
  void announce(const Extent& extent);
  Stamp announced_at() const { return entry_.announced_at; }
  // When the log last took a record or announced a write.
  Stamp last_activity() const;

  // Whether a drain has failed while the job was alive.
  bool failed() const { return entry_.failed != 0; }
  void set_failed(bool failed);

  // Gives up the samples that the log's own job has changed: they differ by `deadline`, and the job still runs or the
  // file's time is no later than its last activity.
  void forget_changed_samples(const RealFile& file, uint64_t deadline);

  // False if the file has been cut short, rewritten or restored. Other nodes' writes to other bytes do not show.
  bool recognises(const RealFile& file) const;
  // Whether, on top of that, nobody can have written the log's bytes since it did. The log must be sealed.
  // `allows_touch` accepts a later change that has left the file's end before all of those bytes.
  bool proves_unchanged(const RealFile& file, bool allows_touch = true) const;

 private:
  bool dated_by_own_job(const RealFile::Status& status, uint64_t slack) const;

  const FileLog log_;
  WitnessEntry& entry_;
};

}  // namespace pmembb
