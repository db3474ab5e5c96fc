#pragma once

#include <span>

#include "rma/communicator.hpp"

namespace pmembb {

// Memory that the ranks of a node share, and that goes with the last of them. It begins as zeros.
class NodeMemory {
 public:
  // Collective. The ranks that give the same `name` share. A failure on any rank is thrown on all.
  NodeMemory(const Communicator& comm, const std::string& name, size_t size);

  std::byte* data() const { return start_.get(); }

 private:
  struct Unmap {
    size_t size;
    void operator()(std::byte* start) const;
  };

  std::unique_ptr<std::byte, Unmap> start_;
};

}  // namespace pmembb
