#pragma once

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
  Holders(Pool& pool, const Directory& directory, FileTable& files, Channel& channel)
      : pool_(pool), directory_(directory), files_(files), channel_(channel) {}

  Pool& pool() const { return pool_; }
  const Directory& directory() const { return directory_; }
  FileTable& files() const { return files_; }
  Channel& channel() const { return channel_; }
  LinkMeter& links() { return links_; }
  HolderService& service() { return service_; }

  // The deferred logs of a file that running jobs use, on this job's nodes, in one order for all processes. Marks of
  // pools that are out of reach can only be another running job's, since opening the file would have failed otherwise.
  std::vector<HolderId> of(const BufferedFile& file) const;
  // Throws if there are such marks. That job's other logs can then not be freed by this one.
  void require_reach(const BufferedFile& file) const;
  // Those of either kind on this node.
  std::vector<HolderId> on_this_node(const BufferedFile& file) const;
  // The logs among `ids` that are on this node.
  std::vector<FileLog> local_logs(std::span<const HolderId> ids) const;

  static std::vector<Holder> reach(const Route& route, std::span<const HolderId> ids);
  // An index of logs as they are now. It is sure to know only their bounds and `scope`. It may throw InterruptedLog.
  std::unique_ptr<FileIndex> index(std::span<const Holder> holders, const Extent& scope = kNowhere) const;
  // Whether this node's log overlaps another node's.
  bool overlap(const Route& route, const BufferedFile& file, const FileLog& log) const;

  // Takes a step at all of `ids` at once. It tries again where a holder is busy, for as long as `patience` allows.
  // Throws the first failure when all have answered.
  std::vector<HolderAnswer> call(const Route& route, const BufferedFile& file, std::span<const HolderId> ids,
                                 const HolderCall& call, const std::string& payload = {},
                                 uint64_t patience = UINT64_MAX);
  DrainLock lock(const FileLog& log) const;
  // Has `check` called now and then while one of those two waits for a drain lock. It throws if that is in vain.
  void while_waiting(std::function<void()> check) { check_ = std::move(check); }

 private:
  Pool& pool_;
  const Directory& directory_;
  FileTable& files_;
  Channel& channel_;
  LinkMeter links_;
  std::function<void()> check_ = [] {};
  HolderService service_{*this};
};

}  // namespace pmembb
