#pragma once

#include <cstdint>
#include <string>

#include "base/descriptor.hpp"

namespace pmembb {

// What pmembb relies on in the file system that holds a real file. Nothing else tests for a file system by name.
// The defaults are the most cautious answers.
struct FileSystem {
  // What it takes for one node to see another's writes, sizes and attributes.
  enum class Caches {
    kAgree,
    // O_DIRECT gets past them at any size and alignment, and a forced statx renews attributes.
    kBypassed,
    // A close sends a node's writes and drops its copies, and a forced statx renews attributes.
    kEndAtClose,
    // A close sends a node's writes. Its copies, attributes too, last a second unless it is tricked into renewing them.
    kExpire,
  };
  // What tells a file from an earlier one with the same inode number.
  enum class Identity { kBirth, kBirthAndGeneration, kHandle, kNumbersAreUnique };

  const char* name = "an unknown file system";
  Caches caches = Caches::kEndAtClose;
  // A client writes back only the bytes that were written to it, and never the rest of their page.
  bool partial_pages_safe = false;
  // A write can fail after it has returned, and a close can take that news without the data having left the node.
  bool late_errors = true;
  // If one client has extended attributes for users, all have.
  bool uniform_attributes = false;
  // Of modification times, in nanoseconds. 0 for a timer tick or less.
  uint64_t time_resolution = 2'000'000'000;
  Identity identity = Identity::kBirthAndGeneration;
  // A client takes a name to be there, or absent, until its folder's time changes.
  bool caches_names = false;
  // A client that has a file open, and is told to delete it, renames it to begin with this instead.
  const char* deleted_prefix = nullptr;
  // A client locks a file's stripes by target, and the layout can be read. Otherwise st_blksize is the stripe.
  bool locks_by_target = false;
  // A read may stop at the size that its client last knew of, until that has asked for the file's status.
  bool stale_end = false;
  // A shared mapping shows every change as soon as a read would, and reading through it allocates nothing.
  bool coherent_mappings = false;
  // The kernel can look a file up by its handle, and calls the handle stale only once the file has been deleted.
  bool lasting_handles = false;
  bool remote = true;                  // What this node has not cached costs a round trip to a server.
  bool gains_from_allocating = false;  // Before a large write.
  const char* source = "none, so it gets the most cautious answers";

  // Whether several nodes can write to one file without locking it.
  bool shareable() const { return partial_pages_safe || caches == Caches::kBypassed; }
  // Whether other nodes see a node's writes only after a flush there and a revalidation here.
  bool cached_by_node() const { return caches == Caches::kEndAtClose || caches == Caches::kExpire; }

  // Of an open file or folder on `device`. Asking may cost a round trip, so the answers are kept. Thread-safe.
  static const FileSystem& of(const Descriptor& file, uint64_t device, const std::string& path);
};

}  // namespace pmembb
