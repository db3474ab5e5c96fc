#pragma once

#include <array>
#include <atomic>
#include <memory>

#include "logstore/pool/format.hpp"
#include "logstore/pool/pool_file.hpp"

namespace pmembb {

// One use of an entry of the file table.
struct LogName {
  uint32_t slot;
  uint64_t token;
};

// What one process holds of a pool, and what it can tell of the others. All of it is locks on the pool's file, which
// the kernel drops when a process dies. None of them is needed by a job that uses other files. Thread-safe.
class PoolLocks {
 public:
  // A lock that excludes other threads and processes, for as long as it lives.
  class Held {
   public:
    Held(PoolFile& file, std::mutex& threads, uint64_t name) : threads_(threads), file_(file), name_(name) {
      file.own(name);
    }
    Held(const Held&) = delete;
    ~Held() { file_.release(name_); }

   private:
    const std::lock_guard<std::mutex> threads_;
    PoolFile& file_;
    const uint64_t name_;
  };

  PoolLocks(PoolFile& file, uint64_t job) : file_(file), job_(job) {}

  // Makes this process a user of the pool, and its job a running one.
  void enter();
  // The same without the pool's lock. That is safe while another job keeps the pool in use, and otherwise this fails.
  bool enter_beside_another_job();
  void leave();
  bool used_elsewhere() const { return file_.held_elsewhere(kPresence); }
  bool job_alive(uint64_t job) const { return job == job_ || file_.held_elsewhere(job_name(job)); }

  void note_pages_pinned();
  bool pages_pinned() const { return pages_pinned_ || file_.held_elsewhere(kPinnedPages); }

  // Keeps a log that another job answers for from counting as that of a dead job, while this process lives.
  void register_user(const LogName& log);
  bool has_user(const LogName& log) const;

  // Whether any process of the node has a handle on an inode.
  void set_open(uint64_t inode, bool open);
  bool open_elsewhere(uint64_t inode) const { return file_.held_elsewhere(kInodes + inode % kNames); }

  // For short changes to a log's entry and segments. Nobody calls MPI while holding it.
  Held lock_log(const LogName& log) { return {file_, log_mutexes_.at(log.slot % kMutexes), name_of(log, kChange)}; }
  // For short changes to memory that this job's ranks share.
  Held lock_job() { return {file_, job_mutex_, kJobMemory + job_ % kNames}; }

  bool try_lock_drain(const LogName& log);
  void unlock_drain(const LogName& log);
  bool drain_locked(const LogName& log) const;

  // For those who write a log's records on behalf of its drain lock's holder. A process helps with one thread at most.
  bool try_begin_helping(const LogName& log);
  void end_helping(const LogName& log);
  bool anyone_helping(const LogName& log) const;

  // Whether anyone still holds a lock of a log that has left this slot, and so might still write to its entry.
  bool slot_busy(uint32_t slot) const;

 private:
  enum LogLock : uint64_t { kChange, kDrain, kHelp };

  static constexpr uint64_t kPresence = 0;
  static constexpr uint64_t kPinnedPages = 1;
  static constexpr uint64_t kNames = uint64_t{1} << 60;
  static constexpr uint64_t kJobs = kNames, kInodes = 2 * kNames, kUsers = 3 * kNames, kLogs = 4 * kNames,
                            kJobMemory = 5 * kNames;
  static constexpr int kSlotShift = 44;
  static constexpr size_t kMutexes = 16;

  static uint64_t job_name(uint64_t job) { return kJobs + job % kNames; }
  static uint64_t name_of(const LogName& log, LogLock lock) {
    constexpr int kTokenBits = 40;
    return kLogs + (uint64_t{log.slot} << kSlotShift) + (lock << kTokenBits) + log.token % (uint64_t{1} << kTokenBits);
  }

  PoolFile& file_;
  const uint64_t job_;
  std::atomic<bool> pages_pinned_ = false;
  std::mutex job_mutex_;
  std::array<std::mutex, kMutexes> log_mutexes_;
  // Locks on the file exclude other processes, and these exclude this one's other threads. They are by slot.
  std::array<std::atomic<bool>, Geometry::kMostFiles> draining_{};
  std::array<std::atomic<bool>, Geometry::kMostFiles> helping_{};
  std::array<std::atomic<uint64_t>, Geometry::kMostFiles> used_tokens_{};
};

}  // namespace pmembb
