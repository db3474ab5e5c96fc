#include "fcoll/size_at_close.hpp"

#include "fcoll/joint_drain.hpp"
#include "fcoll/mending.hpp"
#include "logstore/drain/node_drain.hpp"

namespace pmembb {
namespace {

constexpr Extent kFirstBlock{0, 4 * kKiB};

class SizeAtClose {
 public:
  SizeAtClose(Job& job, const Group& group, BufferedFile& file)
      : job_(job), group_(group), file_(file), log_(group.leads_node() ? file.log() : std::nullopt) {}

  void run() {
    constexpr uint64_t kPersistent = uint64_t{1} << 32;
    auto failure = failure_with_log([&](FileLog& log) { write_first_block(log); });
    const bool persistent = end_ != 0 && (job_.pool().medium().persistent() || log_->is_member());
    const Group::Tally all = group_.meet({(in_first_block_ ? 1 : 0) + (persistent ? kPersistent : 0), end_}, failure);
    if (all.opinion == 0) return;

    // Only the node that holds the file's last byte asks anything more of the file system.
    FileOffset size = 0;
    bool contested = false;
    if (end_ == all.opinion)
      failure = failure_with_log([&](FileLog& log) { size = lengthen(log, all.sum >= kPersistent); });
    if (!failure && group_.is_root() && all.sum % kPersistent != 0)
      failure = failure_of([&] { contested = is_contested(); });
    const Group::Tally found = group_.meet({contested, size}, failure);
    group_.meet(
        {}, end_ == 0 ? std::nullopt : failure_with_log([&](FileLog& log) { log.record_file_size(found.opinion); }));
    if (found.sum != 0) drain_jointly(job_, group_, file_, {.end = kFirstBlock.end, .free_below = 0});
  }

 private:
  // Taking the lock makes a background drain that is under way give way, and so hear of the close.
  template <typename Work>
  std::optional<Error> failure_with_log(Work&& work) {
    auto failure = attempt(work);
    const bool repaired = failure && repair_after(*failure, job_.holders(), file_);
    return repaired ? attempt(work) : failure;
  }

  template <typename Work>
  std::optional<Error> attempt(Work& work) {
    return failure_of([&] {
      if (!log_) return;
      despite_interruptions(job_.holders(), job_.self(), file_, {}, [&] {
        const DrainLock lock = job_.holders().lock(*log_);
        if (!log_->live()) return;
        log_->entry().closed_at = nanoseconds();
        work(*log_);
      });
    });
  }

  void write_first_block(FileLog& log) {
    log.seal();
    bool unwritten = false;
    for (const Segment& segment : log.segments()) {
      if (!segment.state().sealed() || segment.live().empty() || segment.entry().size_recorded != 0) continue;
      end_ = std::max(end_, segment.live().end);
      in_first_block_ = in_first_block_ || segment.live().meets(kFirstBlock);
      unwritten = unwritten || segment.unwritten().meets(kFirstBlock);
    }
    if (unwritten) write_node_log(file_, log, {.range = kFirstBlock});
  }

  // Returns the size that the file is sure to have. On a persistent medium, one that a power loss took back would pass
  // for a truncation, and the present one may be another's unsynced work.
  FileOffset lengthen(FileLog& log, bool must_persist) {
    if (!must_persist && file_.real().status().size >= end_) return end_;
    // Not by truncating, which would undo another handle's doing the same for a later end.
    const BufferedFile::OwnChange own_change(file_, log);
    const Extent last_byte{end_ - 1, end_};
    const bool allocated = file_.real().allocate(last_byte);
    if (!allocated) write_node_log(file_, log, {.range = last_byte});
    file_.secure_drained(must_persist);
    return allocated ? end_ : std::min(end_, file_.real().status().size);
  }

  // Each node has written its own bytes of the first block, in no particular order.
  bool is_contested() {
    Holders& holders = job_.holders();
    const auto ids = holders.of(group_, file_);
    if (ids.size() <= 1 || !job_.cluster().spans_nodes()) return false;
    const auto look = [&] { return holders.index(Holders::reach(group_, ids), kFirstBlock); };
    Resolution resolution;
    despite_interruptions(holders, group_, file_, ids, look)->resolve(kFirstBlock, resolution);
    return resolution.contested;
  }

  Job& job_;
  const Group& group_;
  BufferedFile& file_;
  std::optional<FileLog> log_;  // On a node's leader.
  FileOffset end_ = 0;          // Of the bytes that no earlier close has made room for.
  bool in_first_block_ = false;
};

}  // namespace

void write_size_and_first_block(Job& job, const Group& group, BufferedFile& file) {
  SizeAtClose(job, group, file).run();
}

}  // namespace pmembb
