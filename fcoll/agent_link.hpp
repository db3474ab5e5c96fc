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

// Whether the other end of a Unix socket belongs to this process's user.
bool is_own_user(const Descriptor& socket);

// Waits for no message. Nothing at the end of the connection, and otherwise the descriptor that came, if any.
std::optional<Descriptor> receive_from_rank(const Descriptor& socket);

}  // namespace pmembb
