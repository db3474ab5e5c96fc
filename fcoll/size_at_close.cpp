#include "fcoll/size_at_close.hpp"

#include "fcoll/joint_drain.hpp"
#include "fcoll/mending.hpp"
#include "logstore/drain/node_drain.hpp"
#include "logstore/file/deferred_witness.hpp"

namespace pmembb {
namespace {

constexpr auto kKnownToAll = BufferedFile::OwnChange::Known::kToAll;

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
    bool contested = false;
    if (end_ == all.opinion) failure = failure_with_log([&](FileLog& log) { lengthen(log, all.sum >= kPersistent); });
    if (!failure && group_.is_root() && all.sum % kPersistent != 0)
      failure = failure_of([&] { contested = is_contested(); });
    const Group::Tally found = group_.meet({contested}, failure);
    group_.comm().reduce({reinterpret_cast<uint64_t*>(&result_), sizeof result_ / sizeof(uint64_t)}, MPI_MAX);
    group_.meet({}, failure_with_log([&](FileLog& log) { record(log); }));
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
    if (unwritten) write_node_log(file_, log, {.range = kFirstBlock, .known = kKnownToAll});
  }

  // By writing, since truncating would undo another handle's doing the same for a later end. On a persistent medium, a
  // size that a power loss took back would pass for a truncation, and the present one may be another's unsynced work.
  void lengthen(FileLog& log, bool must_persist) {
    const BufferedFile::OwnChange own_change(file_, log);
    result_.old_end = file_.real().status().size;
    anchor_ = last_bytes(log);
    write_node_log(file_, log, {.range = anchor_, .known = kKnownToAll});
    if (must_persist) file_.secure_drained(true);
    const RealFile::Status status = file_.real().status();
    result_.sure_size = std::min(end_, status.size);
    result_.size = status.size;
    result_.modified = status.modified;
  }

  // They lie in one piece.
  Extent last_bytes(const FileLog& log) const {
    const Extent tail{end_ - std::min(end_, kAnchorSize), end_};
    Resolution resolution;
    job_.holders().index(std::array{Holder::of(log)}, tail)->resolve(tail, resolution);
    return resolution.pieces.empty() ? tail : Extent{resolution.pieces.back().offset, resolution.pieces.back().end()};
  }

  // Any node may later have to tell by itself whether the file is as the close has left it.
  void record(FileLog& log) const {
    if (result_.modified > log.entry().modified) {
      log.entry().modified.raise(result_.modified);
      if (DeferredWitnessEntry* witness = DeferredWitness(log).entry()) witness->size = result_.size;
      job_.pool().medium().persist(log.entry().modified);
    }
    if (end_ == 0) return;
    DeferredWitness(log).take_samples(file_.real(), {result_.old_end, result_.sure_size}, anchor_);
    log.record_file_size(result_.sure_size);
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
  Extent anchor_ = kNowhere;
  // What lengthening has found. The greatest of each word counts.
  struct {
    uint64_t old_end = 0;
    uint64_t sure_size = 0;
    uint64_t size = 0;
    uint64_t modified = 0;
  } result_;
};

}  // namespace

void write_size_and_first_block(Job& job, const Group& group, BufferedFile& file) {
  SizeAtClose(job, group, file).run();
}

}  // namespace pmembb
