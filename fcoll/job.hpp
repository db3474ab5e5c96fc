#pragma once

#include <memory>

#include "base/settings.hpp"
#include "fcoll/background_orders.hpp"
#include "fcoll/bursts.hpp"
#include "fcoll/group.hpp"
#include "fcoll/holders.hpp"
#include "fcoll/job_cache.hpp"

namespace pmembb {

// All that one process of a job keeps from MPI_Init to MPI_Finalize. Thread-safe.
class Job {
 public:
  // Collective. A failure on any rank is thrown on all. The pool's errors name `path_setting`.
  // Without `create`, the pool must exist, and is taken as it is.
  Job(Communicator world, const Settings& settings, const MpiLibrary& library, std::string_view path_setting,
      bool create = true);

  // With the pool's actual place and size.
  const Settings& settings() const { return settings_; }
  Pool& pool() { return *pool_; }
  Cluster& cluster() { return cluster_; }
  FileTable& files() { return files_; }
  Holders& holders() { return holders_; }
  AgentLink& agent() { return agent_; }
  BackgroundOrders& background() { return background_; }
  Bursts& bursts() { return bursts_; }
  JobCache& cache() { return cache_; }
  // What the user should know of how the settings have worked out, a line each.
  std::vector<std::string> notices() const;
  // Names a collective open of which this rank is the root. Later ones have greater numbers, and no two the same.
  uint64_t next_open_id();
  bool was_root_of(uint64_t open_id) const;
  // For a job in which any node has members, or may get some: each node's agent may be needed, whatever its ranks do.
  void start_agents_for_members();

  const Group& self() const { return self_; }

  // Once it is, the program can ask for no more syncs.
  bool is_ending() const { return ending_; }
  void note_ending() { ending_ = true; }

 private:
  Settings settings_;
  std::unique_ptr<Pool> pool_;
  Cluster cluster_;
  FileTable files_;
  Holders holders_;
  Group self_;
  std::string size_notice_;
  bool ending_ = false;
  Word last_open_id_;
  AgentLink agent_;
  BackgroundOrders background_;
  Bursts bursts_;
  JobCache cache_{*pool_, cluster_, agent_};
};

}  // namespace pmembb
