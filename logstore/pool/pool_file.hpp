#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/descriptor.hpp"

namespace pmembb {

inline constexpr const char* kDefaultPoolDirectory = "/dev/shm";

// The file or device that holds a pool, and the locks on it. The kernel drops a lock when its holder dies.
// Locking the object itself is the pool's lock, which guards setting the pool up and handing out its space. All of a
// user's jobs need that one, so nobody waits for a holder that has stopped.
class PoolFile {
 public:
  // `path` is the setting: a directory, a device, a file, or empty.
  PoolFile(const std::string& path, bool create);

  // The pools of this node under `path`, whoever owns them.
  static std::vector<std::string> find_all(const std::string& path);
  // For one that is in a directory.
  static uid_t user_named_in(const std::string& pool);

  const std::string& path() const { return path_; }
  const Descriptor& descriptor() const { return file_; }
  // Whether pmembb named the file, and so may resize or remove it.
  bool in_directory() const { return in_directory_; }
  bool removed() const;
  bool empty() const;

  // Discards the contents of a file in a directory, and leaves the mark of an unfinished pool.
  void reset(uint64_t size);
  uint64_t default_size() const;
  // Throws if mapping the file would take address space that the program may need.
  void require_affordable() const;
  // Throws for a device that another user may write to, and so could fill with logs of this user's files.
  void require_sole_writer() const;

  // For a forked child, which would keep its parent's locks alive.
  void close_in_child() { file_ = Descriptor(); }

  // Throws if the holder shows no progress for a few seconds, and from then on at once, until the lock has been free.
  void lock();
  void unlock();
  // For a holder whose work takes long.
  void show_progress();

  // Locks on names, which belong to this object and are not counted.
  void share(uint64_t name);
  void own(uint64_t name);
  bool try_own(uint64_t name);
  void release(uint64_t name) noexcept;
  bool held_elsewhere(uint64_t name) const { return find_held_elsewhere(name, 1).has_value(); }
  // One of `count` names from `first` on.
  std::optional<uint64_t> find_held_elsewhere(uint64_t first, uint64_t count) const;

 private:
  bool try_lock();
  // Returns 0 or an errno value.
  int set_lock(int command, uint64_t name, short type);

  std::string path_;
  bool in_directory_;
  bool others_may_write_ = false;
  Descriptor file_;
  std::mutex threads_;
  bool holder_stalled_ = false;
  uint64_t progress_ = 0;  // How often this holder has shown some.
};

}  // namespace pmembb
