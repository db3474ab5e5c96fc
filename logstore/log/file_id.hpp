#pragma once

#include <compare>
#include <cstdint>

namespace pmembb {

// Identifies a real file on one node. Inode numbers are reused, hence `birth`: the birth time, else the inode's
// generation, else 0. Device numbers differ between nodes and between boots.
struct FileId {
  uint64_t inode = 0;
  uint64_t birth = 0;
  uint64_t device = 0;

  bool same_inode(const FileId& other) const { return inode == other.inode && birth == other.birth; }
  // The same on all nodes, unless their names lead to different files.
  uint64_t fingerprint() const { return inode ^ birth; }
  auto operator<=>(const FileId&) const = default;
};

}  // namespace pmembb
