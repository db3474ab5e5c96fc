#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "base/error.hpp"
#include "logstore/file/counters.hpp"
#include "logstore/file/marks.hpp"
#include "logstore/file/real_file.hpp"
#include "logstore/log/drain_lock.hpp"

namespace pmembb {

// What one process knows of a real file, through whichever handles and paths: it joins the file to its logs on this
// node. It holds a descriptor, so renaming the file loses nothing. Thread-safe.
class BufferedFile {
 public:
  // Brackets a change of ours to the real file, so that recovery can tell it from someone else's.
  class OwnChange {
   public:
    // Whether the file's other logs come to know of it too.
    enum class Known { kToAll, kToThisNode };

    explicit OwnChange(BufferedFile& file) : OwnChange(file, file.log()) {}
    OwnChange(BufferedFile& file, const std::optional<FileLog>& log, Known known = Known::kToAll);
    OwnChange(const OwnChange&) = delete;
    ~OwnChange();

    // For long changes, before each write.
    void renew();

   private:
    void announce();

    BufferedFile& file_;
    std::optional<FileLog> log_;
    const Known known_;
  };

  // Asks a follower's home to strike it off, and returns whether it has.
  using TellHome = std::function<bool(const BufferedFile&, const FileLog&)>;
  // How the home of a follower that leaves learns of that.
  enum class Notice {
    kRequest,  // Or else a note on the file. For a thread that may wait for another node.
    kNote,
    kLater,  // From whoever has asked for the step. The log stays leaving until then.
  };

  BufferedFile(Pool& pool, std::shared_ptr<RealFile> real, std::shared_ptr<Counters> counters, TellHome tell_home = {})
      : pool_(pool), real_(std::move(real)), counters_(std::move(counters)), tell_home_(std::move(tell_home)) {}

  Pool& pool() const { return pool_; }
  RealFile& real() const { return *real_; }
  Counters& counters() const { return *counters_; }
  std::optional<FileLog> log() const { return FileLog::find(pool_, real_->id()); }
  std::optional<FileLog> burst_log() const { return FileLog::find(pool_, real_->id(), LogKind::kBurst); }
  // The deferred log, unless it is only another job's business.
  std::optional<FileLog> log_of_this_job() const;

  void count_handles(int change);
  // Once an open has succeeded, the job answers for the file's logs. Until then, the process has only come across them.
  void note_opened_by_program() { opened_by_program_ = true; }
  bool opened_by_program() const { return opened_by_program_; }
  bool has_handles() const { return handles_ != 0; }
  bool open_on_node() const { return has_handles() || pool_.locks().open_elsewhere(real_->id().inode); }
  // Whether the program has closed it and then made it shorter than `size`, which it may do at any moment.
  bool truncated_below(FileOffset size) const { return !open_on_node() && real_->status().size < size; }
  // Deleted, and open nowhere on this node: nobody can ever read its data. One that was opened without a name may yet
  // be given one.
  bool abandoned() const;

  // False if there is no place for the mark. `company` says which other nodes may come to follow the log.
  bool mark(const FileLog& log, std::string_view company = {});
  // Creates the deferred log, unless there is one, and counts a writer in. Nothing if the file table is full.
  std::optional<FileLog> take_log();
  // The same, and has the log enrolled by `enrol`, or marked, unless that has been done. Nothing if it cannot be, and
  // then nothing may be logged. `enrol` runs under the drain lock. If it discards the log, it gets another.
  std::optional<FileLog> begin_writing(DrainMode mode, const std::function<void(const FileLog&)>& enrol = {});

  // For a member that is not confirmed, and whose drain lock the caller holds: confirms it if the file's mark names its
  // charter, and otherwise discards it. Whoever was changing that mark has finished or failed.
  void settle_membership(const FileLog& log);

  // Counts the times that this process has ended its bursts to the file. Writers start afresh when it changes.
  uint64_t burst_round() const { return burst_round_; }
  void end_burst_round() { burst_round_.store(burst_round_ + 1, std::memory_order_release); }

  // Notes that the real file holds changes that only an fsync would make safe from power loss.
  void note_unsynced();
  // Makes this process's writes as safe as the medium or the log's set allows, wherever they went.
  void persist();
  // Does the same for a log's mark, and returns whether that has taken an fsync.
  bool persist_mark(const FileLog& log);
  // Does the same for bytes that have been drained, so that their records can go. `synced` goes further on tmpfs.
  void secure_drained(bool synced = false);
  // The same for bursts, which have been promised nothing that the real file's cache would not give.
  void secure_bursts();
  // Lets other nodes see what this one has written to the real file, once they have had a message from it.
  void publish();

  // Sends what this node has written to the file system's servers, and with `synced` to their disks. The system reports
  // a failure of that only once, to whoever asks first, whosever bytes it has lost. So each is also counted, for the
  // drains that are under way, and kept for the program's next sync or close.
  void write_back(bool synced);
  // If `work` fails, what this node's client holds back of its writes must not land after whatever is done next.
  template <typename Work>
  auto writing_back_on_failure(Work&& work) {
    try {
      return work();
    } catch (const std::exception&) {
      failure_of([&] { write_back(false); });
      throw;
    }
  }
  // Takes the real file as it is now for the work of the log's own job.
  void record_modified(const FileLog& log) const;
  // The same, persistently, for a log that the file has just come to lead to, and before it takes records.
  void observe(const FileLog& log);
  uint64_t write_back_failures() const { return write_back_failures_; }
  // Keeps a failure in the same way. A burst that has missed its turn may yet land on later writes.
  void note_lost_write(const Error& failure);
  std::optional<Error> take_lost_write();
  bool has_lost_write() const;

  // Removes the log and its mark, if it is empty and has no writers or followers.
  void remove_if_unused(FileLog log, Notice notice = Notice::kRequest);
  // The same, after dropping its records. Its followers get marks of their own. The caller holds the drain lock.
  void discard(FileLog log, Notice notice = Notice::kRequest);
  // Takes the remaining steps for a log that is leaving. Anyone may, any number of times.
  void finish_leaving(FileLog log, Notice notice = Notice::kRequest);

  // The failure of a drain behind the program, kept for the next call that can return it.
  void set_failure(const std::optional<Error>& failure);
  std::optional<Error> failure() const;

  // Whether an MPI call has returned a failure to write this file since it was last whole. The program then knows.
  bool program_told() const { return program_told_; }
  void set_program_told(bool told) { program_told_ = told; }

  // `error`, with what became of the data and how to finish the job.
  Error drain_error(const Error& error) const;
  // The same, unless `error` has a line of its own for the user already.
  Error explained(const Error& error) const {
    return error.is_untold() && error.cause() != Cause::kUnreachable ? error : drain_error(error);
  }

 private:
  // Whether writes must outlast what this node has in its memory.
  bool needs_syncs(const std::optional<FileLog>& log) const {
    return pool_.medium().persistent() || (log && log->is_member());
  }
  void mark_followers(const FileLog& home);

  Pool& pool_;
  std::shared_ptr<RealFile> real_;
  std::shared_ptr<Counters> counters_;
  const TellHome tell_home_;
  std::atomic<int> handles_ = 0;
  std::atomic<bool> opened_by_program_ = false;
  std::atomic<bool> unsynced_ = false;
  std::atomic<bool> unpublished_ = false;
  std::atomic<bool> program_told_ = false;
  std::atomic<uint64_t> burst_round_ = 0;
  std::atomic<uint64_t> write_back_failures_ = 0;
  std::recursive_mutex write_back_mutex_;  // Held until a failure has been counted.
  mutable std::mutex mutex_;
  std::optional<Error> failure_;
  std::optional<Error> lost_write_;
};

}  // namespace pmembb
