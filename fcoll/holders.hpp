#pragma once

#include "fcoll/census.hpp"
#include "fcoll/file_table.hpp"
#include "fcoll/holder_service.hpp"
#include "logstore/index/file_index.hpp"
#include "rma/channel.hpp"
#include "rma/link_meter.hpp"

namespace pmembb {

// How a rank or an agent finds a file's logs on the job's nodes, reads them and asks steps of them. It calls MPI only
// if its route does. Thread-safe.
class Holders {
 public:
  Holders(Pool& pool, const Directory& directory, FileTable& files, Channel& channel);

  Pool& pool() const { return pool_; }
  const Directory& directory() const { return directory_; }
  FileTable& files() const { return files_; }
  Channel& channel() const { return channel_; }
  LinkMeter& links() { return links_; }
  HolderService& service() { return service_; }

  // The deferred logs of a file that running jobs use, on this job's nodes, in one order for all processes. Marks of
  // pools that are out of reach can only be another running job's, since opening the file would have failed otherwise.
  std::vector<HolderId> of(const Route& route, const BufferedFile& file) const { return census(route, file).all; }
  // The same with more detail. It reads the file's marks, unless `marks` has them, and leaves them there.
  Census census(const Route& route, const BufferedFile& file, std::optional<Marks>& marks) const;
  Census census(const Route& route, const BufferedFile& file) const;
  // Throws if there are such marks. That job's other logs can then not be freed by this one.
  Census require_reach(const Route& route, const BufferedFile& file) const;
  // Whoever may write to a file can give it a mark that leads to the log of another. These two throw if anyone has, and
  // come before any step that gives a log up.
  Census checked_census(const Route& route, const RealFile& file, Marks& marks) const;
  void require_logs_of(const Route& route, const RealFile& file, std::span<const HolderId> ids,
                       std::span<const FileEntry> seen) const;
  // Those of either kind on this node.
  std::vector<HolderId> on_this_node(const BufferedFile& file) const;
  // The logs among `ids` that are on this node.
  std::vector<FileLog> local_logs(std::span<const HolderId> ids) const;

  static std::vector<Holder> reach(const Route& route, std::span<const HolderId> ids);
  // Copies of their file entries. One whose token differs is of a log that has gone.
  std::vector<FileEntry> entries(const Route& route, std::span<const HolderId> ids) const;
  // An index of logs as they are now. It is sure to know only their bounds and what `scope` and `focus` have in common.
  // It may throw InterruptedLog.
  std::unique_ptr<FileIndex> index(std::span<const Holder> holders, const Extent& scope = kNowhere,
                                   const Extent& focus = {}) const;
  // Whether this node's log overlaps another node's.
  bool overlap(const Route& route, const BufferedFile& file, const FileLog& log) const;

  // BufferedFile::begin_writing for a node of a job. A new log follows the one on `root_node`, or else any that the job
  // has already, so that the file gets only one mark.
  std::optional<FileLog> begin_writing(BufferedFile& file, DrainMode mode,
                                       std::optional<uint32_t> root_node = std::nullopt);

  // Takes a step at all of `ids` at once. It tries again where a holder is busy, for as long as `patience` allows.
  // Throws the first failure when all have answered.
  std::vector<HolderAnswer> call(const Route& route, const BufferedFile& file, std::span<const HolderId> ids,
                                 const HolderCall& call, const std::string& payload = {},
                                 uint64_t patience = UINT64_MAX);
  // The same, with the failure returned. Those that have failed count as busy. `payloads` has none, one for all, or one
  // for each.
  std::optional<Error> try_call(const Route& route, const BufferedFile& file, std::span<const HolderId> ids,
                                const HolderCall& call, std::span<const std::string> payloads, uint64_t patience,
                                std::vector<HolderAnswer>& answers);
  // The same for a step in which logs may leave. It strikes the followers among them off their homes' rosters.
  void dismiss(const Route& route, const BufferedFile& file, const Census& census, std::span<const HolderId> ids,
               HolderCall call);
  // Returns whether all the homes were still in service.
  bool strike_off(const Route& route, const BufferedFile& file, const Census& census, std::span<const uint64_t> tokens);
  DrainLock lock(const FileLog& log) const;
  // Has `check` called now and then while one of these waits for a drain lock. It throws if that is in vain.
  void while_waiting(std::function<void()> check) { check_ = std::move(check); }

 private:
  std::optional<LogAddress> find_home(const BufferedFile& file, const FileLog& log, std::optional<uint32_t> root_node);
  bool ask_home(const BufferedFile& file, const FileLog& log, const HolderCall& request, const std::string& payload);

  Pool& pool_;
  const Directory& directory_;
  FileTable& files_;
  Channel& channel_;
  LinkMeter links_;
  std::function<void()> check_ = [] {};
  HolderService service_{*this};
};

}  // namespace pmembb
