#pragma once

#include "fbtl/reader.hpp"

namespace pmembb {

// A collective read whose small pieces interleave between the ranks of a node. The ranks read the node's part of the
// file once, in large blocks, into memory that they share, and each picks its pieces from there.
class JointRead {
 public:
  // Collective over `group`.
  JointRead(Job& job, const Group& group, const RealFile& file, Reader& reader, uint64_t open_id);

  // Collective over the group's ranks on this node, of which some may have an empty `target`. Returns the bytes read.
  // Nothing if that would not pay or has failed, and then the rank must read by itself.
  std::optional<uint64_t> read(const View& view, uint64_t position, std::span<std::byte> target);

 private:
  // What the node is to read for a rank's `own` span of `pieces`. Empty if that would not pay.
  Extent agree_on_span(const Extent& own, uint64_t pieces) const;
  // Reads a window of the file, and returns the part that exists. Throws on all ranks.
  Extent fill(const Extent& window, std::byte* memory);

  const Communicator node_;
  const std::string memory_name_;
  const bool has_page_cache_;
  Reader& reader_;
};

}  // namespace pmembb
