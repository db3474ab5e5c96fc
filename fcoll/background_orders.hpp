#pragma once

#include "fcoll/agent_link.hpp"
#include "fcoll/file_table.hpp"

namespace pmembb {

// A rank's side of the drain that its agent runs behind the program. Without an agent, the end of the job drains the
// files. Only the last two functions wait for the agent. Thread-safe.
class BackgroundOrders {
 public:
  BackgroundOrders(Pool& pool, const Directory& directory, AgentLink& agent, FileTable& files)
      : pool_(pool),
        directory_(directory),
        agent_(agent),
        files_(files),
        earlier_failures_(pool.state().background_failures) {}

  // Gives the agent a file that has a deferred log, so that it can answer for it whatever happens to its name.
  void share(const BufferedFile& file);
  // Has parity computed for what the file's set has written so far.
  void protect(const BufferedFile& file);
  void start(const BufferedFile& file, const BackgroundDrain::Order& order);
  void set_rate(const BufferedFile& file, uint64_t rate);
  // The drain ends soon. Whoever takes the log's drain lock afterwards knows that it has.
  void cancel(const BufferedFile& file);
  bool any_started() const { return started_; }

  // Why the file's last drain behind the program has failed, if it has. A write that the file system has lost meanwhile
  // is noted in `file`.
  std::optional<Error> failure(BufferedFile& file);
  // Adds to this process's counters what the agent has done, and no other rank has counted.
  void collect_counts();

 private:
  void hand_over(AgentOrder::Kind kind, const BufferedFile& file, const BackgroundDrain::Order& order = {});
  bool any_failed() const { return pool_.state().background_failures != earlier_failures_; }

  Pool& pool_;
  const Directory& directory_;
  AgentLink& agent_;
  FileTable& files_;
  const uint64_t earlier_failures_;
  std::atomic<bool> shared_ = false;
  std::atomic<bool> started_ = false;
};

// The agent's answers to those two.
std::string pack_failure(BufferedFile& file);
std::string pack_counts(FileTable& files);

}  // namespace pmembb
