#pragma once

#include <mutex>
#include <string>

#include "fcoll/background_drain.hpp"

namespace pmembb {

// What an agent is told when it starts.
struct AgentSetup {
  uint64_t job = 0;
  std::string pool_path;  // The setting that has led the ranks to their pool.
  bool counts_by_path = false;
  std::string directory;  // As bytes, with the job's key.
};

// A rank's message to its agent. Each also makes the agent close the files whose logs have gone.
struct AgentOrder {
  enum Kind : uint64_t {
    kNothing,
    kWatchMembers,  // The pool has some from an earlier job.
    // These four come with the file's descriptor.
    kWatchBursts,
    kShare,
    kDrain,
    kProtect,
    kSetRate,
    kForgetFailure,
    kVisit,  // From a process that is no rank. It comes with a file for the setup, and is never delivered.
    // These three are answered.
    kAskFailure,
    kAskCounts,
    kAskNothing,
  };

  Kind kind = kNothing;
  FileId file;
  BackgroundDrain::Order drain;
  bool has_nics = false;  // With a descriptor: as the rank's directory says.
  uint64_t number = 0;    // An answer begins with it.
};

// A rank's connection to its node's agent. The first rank that needs the agent starts it, and so does one that finds it
// dead. The end of the connection tells the agent that the rank has ended. Only `ask` waits for it. Thread-safe.
class AgentLink {
 public:
  // Where the agent finds the socket for its ranks, and the one for other nodes. Its setup comes on standard input.
  static constexpr int kListener = 3;
  static constexpr int kChannelListener = 4;
  static constexpr size_t kLongestAnswer = 16 * kKiB;

  AgentLink(Pool& pool, const Directory& directory, std::string pool_path, bool counts_by_path)
      : pool_(pool), directory_(directory), pool_path_(std::move(pool_path)), counts_by_path_(counts_by_path) {}

  // Starts the agent if the node has none. False if it cannot be had.
  bool connect();
  // Whether, beyond that, other nodes can reach it.
  bool serves_other_nodes() { return connect() && has_port(); }
  // False if no agent can take the file.
  bool hand_over(const AgentOrder& order, const Descriptor& file);
  void tell(const AgentOrder& order);
  // Empty if this rank has no agent. Throws if that stays silent.
  std::string ask(AgentOrder order);

  // These two are for a process of the same user that wants to be a job's guest. The second gets nothing unless the
  // agent answers, and still has a rank.
  static std::vector<uint64_t> jobs_with_agents(uint64_t pool);
  static std::optional<AgentSetup> visit(uint64_t pool, uint64_t job);

  // For a forked child, which the agent must not take for its parent.
  void close_in_child() { socket_ = Descriptor(); }

 private:
  bool has_port() const { return directory_.record(directory_.own_node()).port != 0; }
  AgentSetup setup() const { return {pool_.job(), pool_path_, counts_by_path_, directory_.to_bytes()}; }
  void connect_locked();
  Descriptor try_to_connect() const;
  void spawn(const Descriptor& listener, const Descriptor& channel_listener) const;

  Pool& pool_;
  const Directory& directory_;
  const std::string pool_path_;
  const bool counts_by_path_;
  std::mutex mutex_;
  Descriptor socket_;
  int attempts_left_ = 4;
  uint64_t questions_ = 0;
};

// The agent's end of those connections. Not thread-safe.
class RankLinks {
 public:
  struct Delivery {
    AgentOrder order;
    Descriptor file;
    std::function<void(const std::string&)> answer;
  };

  // From standard input.
  static AgentSetup read_setup();

  // Waits for a message, a connection or the end of one, for `milliseconds` at most unless that is negative.
  std::vector<Delivery> receive(int milliseconds);
  bool any_connected() const { return !ranks_.empty(); }
  bool any_ended() const { return any_ended_; }

 private:
  static inline std::string setup_bytes_;  // As they have come.

  std::vector<std::shared_ptr<Descriptor>> ranks_;
  bool any_ended_ = false;
};

}  // namespace pmembb
