#pragma once

#include "logstore/log/file_log.hpp"

namespace pmembb {

// Another node's pool.
class RemotePool {
 public:
  virtual ~RemotePool() = default;

  virtual const Geometry& geometry() const = 0;
  // Starts a read for the log with `token`. What is not that log's may come as zeros. The bytes of one read, and
  // different reads, may be taken in any order.
  virtual void get(uint64_t token, LogOffset offset, void* target, size_t size) = 0;
  // Waits for this thread's reads. If it throws, all of them have been given up, from whichever pool.
  virtual void wait() = 0;
};

// One node's log of a file, as a reader on any node reaches it.
struct Holder {
  RemotePool* remote = nullptr;  // Null on this node.
  uint32_t slot = 0;
  uint64_t token = 0;
  uint64_t cut = UINT64_MAX;  // Segments of later generations do not count.

  static Holder of(const FileLog& log, uint64_t cut = UINT64_MAX) { return {nullptr, log.slot(), log.token(), cut}; }
  auto operator<=>(const Holder&) const = default;

  const Geometry& geometry(const Pool& pool) const { return remote != nullptr ? remote->geometry() : pool.geometry(); }

  // Starts to read `count` objects, which are there after `wait`.
  template <typename T>
  void get(const Pool& pool, LogOffset offset, T* target, size_t count = 1) const {
    if (remote == nullptr) {
      std::copy_n(&pool.at<T>(offset), count, target);
    } else if (count != 0) {
      remote->get(token, offset, target, count * sizeof(T));
    }
  }
  void wait() const {
    if (remote != nullptr) remote->wait();
  }
};

}  // namespace pmembb
