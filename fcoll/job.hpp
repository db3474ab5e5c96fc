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
  // For a guest: a process that is no rank, but acts as one of a running job on this node. It never calls MPI, and
  // reaches the other nodes through their agents. It can do what one rank can do to a file alone, but log no writes.
  explicit Job(const AgentSetup& running);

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

  // For a job with any rank under the POSIX guard, on all of its ranks. `has_open` tells whether this one's program has
  // a descriptor of its own on a file.
  void set_guarded(bool (*has_open)(const FileId&)) { program_has_open_ = has_open; }
  bool is_guarded() const { return program_has_open_ != nullptr; }
  bool program_has_open(const FileId& id) const { return program_has_open_(id); }

 private:
  Job(const Settings& settings, std::unique_ptr<Pool> pool, const std::function<Cluster(Pool&)>& join);

  Settings settings_;
  std::unique_ptr<Pool> pool_;
  Cluster cluster_;
  FileTable files_;
  Holders holders_;
  Group self_;
  std::string size_notice_;
  bool ending_ = false;
  bool (*program_has_open_)(const FileId&) = nullptr;
  Word last_open_id_;
  AgentLink agent_;
  BackgroundOrders background_;
  Bursts bursts_;
  JobCache cache_{*pool_, cluster_, agent_};
};

}  // namespace pmembb
