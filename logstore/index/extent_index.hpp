#pragma once

#include <vector>

#include "logstore/pool/run.hpp"

namespace pmembb {

// Finds the runs whose bounds meet an extent, in O(log^2 n) plus the number found, at 48 bytes a run. Inserting only
// appends: runs are sorted when someone asks, into levels whose sizes at least halve. Not thread-safe.
class ExtentIndex {
 public:
  void insert(const Run& run) {
    unsorted_.push_back({run, 0});
    ++size_;
  }

  // Appends to `found`. The pointers hold until the next call. Setting a run's count to 0 erases it.
  void find(const Extent& extent, std::vector<Run*>& found);

  void clear() { *this = {}; }
  // With the erased runs that it still holds.
  size_t size() const { return size_; }
  size_t memory() const;

 private:
  struct Node {
    Run run;
    FileOffset subtree_end;
  };
  using Nodes = std::vector<Node>;
  static_assert(sizeof(Node) == 48);
  // Sorted by start. Unless the runs' bounds are disjoint, it is a binary search tree whose root is the middle.
  struct Level {
    Nodes nodes;
    bool disjoint;
  };

  void sort();
  static Nodes sorted(Nodes nodes);
  static FileOffset link(Node* first, Node* end);
  static FileOffset search(Node* first, Node* end, const Extent& extent, std::vector<Run*>& found);
  static void search_disjoint(Nodes& nodes, const Extent& extent, std::vector<Run*>& found);

  std::vector<Level> levels_;
  Nodes unsorted_;
  size_t size_ = 0;
};

}  // namespace pmembb
