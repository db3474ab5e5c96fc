#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "base/error.hpp"
#include "logstore/file/counters.hpp"
#include "logstore/file/marks.hpp"
#include "logstore/file/real_file.hpp"
#include "logstore/log/file_log.hpp"

namespace pmembb {

// What one process knows of a real file, through whichever handles and paths: it joins the file to its log on this
// node. It holds a descriptor, so renaming the file loses nothing. Thread-safe.
class BufferedFile {
 public:
  // Brackets a change of ours to the real file, so that recovery can tell it from someone else's.
  class Touch {
   public:
    explicit Touch(BufferedFile& file) : Touch(file, file.log()) {}
    Touch(BufferedFile& file, const std::optional<FileLog>& log);
    Touch(const Touch&) = delete;
    ~Touch();

    // For long changes, before each write.
    void renew();

   private:
    BufferedFile& file_;
    std::optional<FileLog> log_;
  };

  BufferedFile(Pool& pool, std::unique_ptr<RealFile> real, std::shared_ptr<Counters> counters)
      : pool_(pool), real_(std::move(real)), counters_(std::move(counters)) {}

  Pool& pool() const { return pool_; }
  RealFile& real() const { return *real_; }
  Counters& counters() const { return *counters_; }
  std::optional<FileLog> log() const { return FileLog::find(pool_, real_->id()); }

  void count_handles(int change);
  bool has_handles() const { return handles_ != 0; }
  // Deleted, and open nowhere on this node: nobody can ever read its data.
  bool abandoned() const;

  // False if there is no place for the mark.
  bool mark(const FileLog& log);
  // Creates the log and marks the file, unless that has been done, and counts a writer in. Nothing if the file table is
  // full or the file cannot be marked, and then nothing may be logged.
  std::optional<FileLog> begin_writing(DrainMode mode);

  // Notes that the real file holds changes that only an fsync would make safe from power loss.
  void note_unsynced();
  // Makes this process's writes as safe as the medium allows, wherever they went.
  void persist();
  // Does the same for bytes that have been drained, so that their records can go. `synced` goes further on tmpfs.
  void secure_drained(bool synced = false);

  // Removes the mark and frees the log, if it is empty and has no writers.
  void tidy(const FileLog& log);
  // The same, after dropping its records. The caller holds the drain lock.
  void discard(FileLog log);

  // The failure of a background drain, kept for the next call that can return it.
  void set_failure(const std::optional<Error>& failure);
  std::optional<Error> failure() const;

  // `error`, with what became of the data and how to finish the job.
  Error drain_error(const Error& error) const;

 private:
  Pool& pool_;
  std::unique_ptr<RealFile> real_;
  std::shared_ptr<Counters> counters_;
  std::atomic<int> handles_ = 0;
  std::atomic<bool> unsynced_ = false;
  mutable std::mutex mutex_;
  std::optional<Error> failure_;
};

}  // namespace pmembb
