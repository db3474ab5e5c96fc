#pragma once

#include <mutex>
#include <string>

#include "logstore/pool/pool.hpp"

namespace pmembb {

// A rank's connection to the agent: the process that finishes a job's bursts on one node if the ranks are killed, and
// then removes the pool. The first rank that needs the agent starts it. No call waits for it. Thread-safe.
//
// A message is one byte. It may bring the descriptor of a file that has a new burst log, and it makes the agent close
// those of files whose logs have gone. The end of a connection tells the agent that a rank has ended.
class AgentLink {
 public:
  // The agent finds its listening socket here.
  static constexpr int kListener = 3;

  // `pool_path` is the setting that led to `pool`.
  AgentLink(Pool& pool, std::string pool_path) : pool_(pool), pool_path_(std::move(pool_path)) {}

  // Starts the agent if the node has none.
  void connect();
  // False if no agent can take the file. Nothing may then be logged for it.
  bool hand_over(const Descriptor& file);
  void note_log_gone();

  // For a forked child, which the agent must not take for its parent.
  void close_in_child() { socket_ = Descriptor(); }

 private:
  void connect_locked();
  Descriptor try_to_connect() const;
  void spawn(const Descriptor& listener) const;

  Pool& pool_;
  const std::string pool_path_;
  std::mutex mutex_;
  Descriptor socket_;
  int attempts_left_ = 4;
};

// The agent's end of those connections. Not thread-safe.
class RankLinks {
 public:
  // Waits for a message, a connection or the end of one, for `milliseconds` at most unless that is negative. Returns
  // the descriptors that have come.
  std::vector<Descriptor> receive(int milliseconds);
  bool any_connected() const { return !ranks_.empty(); }
  bool any_ended() const { return any_ended_; }

 private:
  std::vector<Descriptor> ranks_;
  bool any_ended_ = false;
};

}  // namespace pmembb
