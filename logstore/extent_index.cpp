#include "logstore/extent_index.hpp"

#include <utility>

namespace pmembb {

void ExtentIndex::find(const Extent& extent, std::vector<Run*>& found) {
  if (!unsorted_.empty()) sort();
  for (Level& level : levels_) search(level.data(), level.data() + level.size(), extent, found);
}

size_t ExtentIndex::memory() const {
  size_t nodes = unsorted_.capacity();
  for (const Level& level : levels_) nodes += level.capacity();
  return nodes * sizeof(Node);
}

void ExtentIndex::sort() {
  const auto by_start = [](const Node& a, const Node& b) { return a.run.start < b.run.start; };
  Level level = std::exchange(unsorted_, {});
  if (!std::ranges::is_sorted(level, by_start)) std::ranges::sort(level, by_start);
  while (!levels_.empty() && levels_.back().size() < 2 * level.size()) {
    Level& older = levels_.back();
    std::erase_if(older, [](const Node& node) { return node.run.count == 0; });
    Level merged(older.size() + level.size());
    std::ranges::merge(older, level, merged.begin(), by_start);
    level = std::move(merged);
    levels_.pop_back();
  }
  level.shrink_to_fit();
  link(level.data(), level.data() + level.size());
  levels_.push_back(std::move(level));
}

FileOffset ExtentIndex::link(Node* first, Node* end) {
  if (first == end) return 0;
  Node* root = first + (end - first) / 2;
  return root->subtree_end = std::max({root->run.end(), link(first, root), link(root + 1, end)});
}

// Returns the subtree's end, which it lowers on its way back as it meets erased runs.
FileOffset ExtentIndex::search(Node* first, Node* end, const Extent& extent, std::vector<Run*>& found) {
  if (first == end) return 0;
  Node* root = first + (end - first) / 2;
  if (root->subtree_end <= extent.first) return root->subtree_end;
  const FileOffset left = search(first, root, extent, found);
  if (root->run.start >= extent.end) return root->subtree_end;
  const FileOffset own = root->run.end();
  if (own > extent.first) found.push_back(&root->run);
  return root->subtree_end = std::max({left, own, search(root + 1, end, extent, found)});
}

}  // namespace pmembb
