#pragma once

#include "logstore/log/holder.hpp"

namespace pmembb {

// A log that has no mark of its own, and is found through its home's.
struct Follower {
  LogAddress address;
  std::array<char, sizeof RosterEntry::host> host{};  // Cut short if need be, and ended by a zero.

  static Follower of(const FileLog& log);
  std::string_view host_name() const { return host.data(); }
};

// The followers of a log on this node, which is their home. Each change is persistent when it returns. The list takes a
// segment from the first follower on, until the home is removed.
class Roster {
 public:
  explicit Roster(const FileLog& home) : home_(home) {}

  // False if the home is out of service, or there is no room.
  bool add(const Follower& follower);
  void strike_off(std::span<const uint64_t> tokens);
  void clear();

  bool empty() const;
  // Without entries that are damaged.
  std::vector<Follower> followers() const;

  // For a log that is being removed: releases all of its side segments. The caller holds its lock.
  void release();

  // Reads the rosters of homes on any nodes. It misses no follower that has been on one all along.
  struct Copy {
    bool home_is_live = false;  // Otherwise its followers may have been given marks of their own.
    bool damaged = false;
    std::vector<Follower> followers;
  };
  static std::vector<Copy> read(Pool& pool, std::span<const Holder> homes);

 private:
  void strike_off_if(const std::function<bool(uint64_t token)>& chosen);
  std::span<RosterEntry> entries() const;
  bool take_segment();

  FileLog home_;
};

}  // namespace pmembb
