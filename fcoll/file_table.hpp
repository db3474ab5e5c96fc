#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "fcoll/drain_plan.hpp"
#include "logstore/file/buffered_file.hpp"

namespace pmembb {

// The files that this process has open, or has closed with data still in the node's log. Thread-safe.
class FileTable {
 public:
  struct Item {
    std::shared_ptr<BufferedFile> file;
    // Names the last collective open, whose ranks drain the file together at a barrier or the end of the job.
    // 0 for none.
    uint64_t open_id = 0;
    DrainHints hints;
  };

  // With `remember_counters`, each file's counters outlive it, for the report.
  FileTable(Pool& pool, bool remember_counters, RealFile::Writers writers = RealFile::Writers::kThisNode)
      : pool_(pool), remember_counters_(remember_counters), writers_(writers) {}

  Pool& pool() const { return pool_; }
  // For opening the job's files.
  RealFile::Writers writers() const { return writers_; }

  // For the files that are added from now on.
  void set_tell_home(BufferedFile::TellHome tell_home) { tell_home_ = std::move(tell_home); }

  // The one BufferedFile for the file that `real` is open on. A new one shares `real`, which saves a descriptor.
  std::shared_ptr<BufferedFile> add(std::shared_ptr<RealFile> real);
  // The same for a log's file, looked for at `path` and then under another name in that folder. Null if it is not
  // there.
  std::shared_ptr<BufferedFile> add(const FileLog& log, const std::string& path);
  // The same for a file that another node has at `path`.
  std::shared_ptr<BufferedFile> add_foreign(const FileId& id, const std::string& path);

  // Null if the table lacks it.
  std::shared_ptr<BufferedFile> find(const FileId& id) const;

  // Drops a log, and its mark if its file can be found. The caller holds the drain lock.
  void discard(FileLog log, const std::string& path, BufferedFile::Notice notice = BufferedFile::Notice::kRequest);

  // Notes how to drain a file.
  void remember(const Item& item);
  uint64_t open_id_of(const BufferedFile& file) const;
  std::optional<Item> opened_by(uint64_t open_id) const;

  std::vector<Item> items() const;
  std::vector<std::shared_ptr<BufferedFile>> files() const;
  size_t size() const;

  // Lets go of a closed file whose log is gone, empty or of no use to anyone.
  void review(const std::shared_ptr<BufferedFile>& file);
  // Reviews a few files, other ones each time.
  void review_some();

  // For moving counts from one process to another: those of one path that has any, or of none in particular.
  std::optional<std::pair<std::string, Figures>> take_counts();
  void add_counts(const std::string& path, const Figures& figures);
  uint64_t total(Counter counter) const;
  std::map<std::string, std::shared_ptr<Counters>> counters_by_path() const;

 private:
  Pool& pool_;
  const bool remember_counters_;
  const RealFile::Writers writers_;
  BufferedFile::TellHome tell_home_;
  mutable std::mutex mutex_;
  std::map<FileId, Item> items_;
  FileId last_reviewed_;
  std::map<std::string, std::shared_ptr<Counters>> counters_;
  Counters of_forgotten_files_;
};

}  // namespace pmembb
