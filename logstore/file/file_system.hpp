#pragma once

#include <cstdint>
#include <string>

#include "base/descriptor.hpp"

namespace pmembb {

// What pmembb relies on in the file system that holds a real file.
struct FileSystem {
  bool fuse = false;
  bool close_to_open = false;  // Other nodes' writes show only after their close and our open.
  bool extent_based = false;
  bool attributes = false;  // It is known to have extended attributes for users.

  // Of an open file on `device`. Asking costs round trips, so the answers are kept. Thread-safe.
  static FileSystem of(const Descriptor& file, uint64_t device, const std::string& path);
};

// Whether several nodes can drain into the file at `path`, which need not exist yet. That is so where one kernel keeps
// the only cache, and on the network file systems whose clients the tests have shown to agree. An NFS client, for one,
// writes back whole pages over its neighbours' bytes. Thread-safe.
bool is_coherent_between_nodes(const std::string& path);

}  // namespace pmembb
