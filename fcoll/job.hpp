#pragma once

#include <memory>

#include "base/settings.hpp"
#include "fcoll/bursts.hpp"
#include "fcoll/holder_service.hpp"
#include "logstore/drain/background_drain.hpp"
#include "logstore/index/file_index.hpp"

namespace pmembb {

// All that one process of a job keeps from MPI_Init to MPI_Finalize. Thread-safe.
class Job {
 public:
  // Collective. A failure on any rank is thrown on all. The pool's errors name `path_setting`.
  // Without `create`, the pool must exist, and is taken as it is.
  Job(Communicator world, const Settings& settings, Mailbox::Completed completed, std::string_view path_setting,
      bool create = true);

  // With the pool's actual place and size.
  const Settings& settings() const { return settings_; }
  Pool& pool() { return *pool_; }
  Cluster& cluster() { return cluster_; }
  FileTable& files() { return files_; }
  HolderService& service() { return service_; }
  BackgroundDrain& background() { return background_; }
  Bursts& bursts() { return bursts_; }
  // What the user should know of how the settings have worked out, a line each.
  std::vector<std::string> notices() const;
  // Names a collective open of which this rank is the root. Later ones have greater numbers, and no two the same.
  uint64_t next_open_id();

  const Group& self() const { return self_; }

  // Lets other nodes' reads and calls through, where they need this process. For long stretches without MPI calls.
  void serve_others() {
    if (Mailbox* mailbox = cluster_.mailbox()) mailbox->progress();
  }

  // The deferred logs of a file that running jobs use, on this job's nodes, in one order for all ranks. Marks of pools
  // that are out of reach can only be another running job's, since opening the file would have failed otherwise.
  std::vector<HolderId> holder_ids(const BufferedFile& file);
  // Throws if there are such marks. That job's other logs can then not be freed by this one.
  void require_reach(const BufferedFile& file);
  // Those of either kind on this node.
  std::vector<HolderId> local_holder_ids(const BufferedFile& file);
  std::vector<Holder> holders(const Group& group, std::span<const HolderId> holder_ids);

  // An index of all the logs at `holder_ids`, as they are now. It is sure to know only their bounds and `scope`.
  // It may throw InterruptedLog.
  std::unique_ptr<FileIndex> index(const Group& group, std::span<const HolderId> holder_ids,
                                   const Extent& scope = kNowhere);

 private:
  Settings settings_;
  std::unique_ptr<Pool> pool_;
  Cluster cluster_;
  FileTable files_;
  HolderService service_;
  Group self_;
  std::string size_notice_;
  Word last_open_id_;
  BackgroundDrain background_;
  Bursts bursts_;
};

}  // namespace pmembb
