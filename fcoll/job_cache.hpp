#pragma once

#include <deque>

#include "base/worker.hpp"
#include "fcoll/agent_link.hpp"
#include "fcoll/group.hpp"
#include "logstore/file/cache_load.hpp"

namespace pmembb {

// One rank's part in the job's cache: it knows which nodes may have which parts of a file, and has a thread that loads
// this rank's share of a file behind the program. Only speed depends on either. Thread-safe.
class JobCache {
 public:
  struct Place {
    uint32_t node;
    Extent bounds;
  };

  JobCache(Pool& pool, Cluster& cluster, AgentLink& agent) : pool_(pool), cluster_(cluster), agent_(agent) {}
  ~JobCache();

  // Tells all ranks what earlier jobs have left on each node. Collective over the job.
  void take_stock();
  // The other nodes that may have cached parts of a file. Nothing unless they or this one have, or are about to.
  std::optional<std::vector<Place>> places_of(const FileId& file) const;

  // These two are collective. With `wanted`, the bytes are to outlast the job.
  void prefetch(const Group& group, const RealFile& file, bool wanted);
  // Loads what the group has written, once that is all in the real file. Each rank gives the bounds of its writes.
  void keep_written(const Group& group, const RealFile& file, const Extent& written);

  // Gives up the loads that are not wanted after the job, and waits for the others. The job's drains have ended.
  void finish();

 private:
  struct Load {
    std::string path;  // Holding the file open instead would keep it from being deleted.
    FileId id;
    Extent extent;
    bool wanted;
    uint64_t version = 0;  // That has been loaded.
    uint64_t pause = 0;    // Before the next look at a file that is not whole.
    uint64_t due = 0;
  };

  void start(const Group& group, const RealFile& file, const Extent& share, bool wanted);
  void run();
  // False if the file is not whole yet.
  bool attempt(Load& load);

  Pool& pool_;
  Cluster& cluster_;
  AgentLink& agent_;
  mutable std::mutex mutex_;
  std::map<uint64_t, std::vector<Place>> places_;  // By the file of a CacheKey.
  std::deque<Load> waiting_;
  std::deque<Load> latest_;  // That are done, and wanted.
  std::atomic<bool> ending_ = false;
  Worker worker_;
};

}  // namespace pmembb
