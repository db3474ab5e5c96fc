#include "logstore/index/extent_index.hpp"

#include <numeric>
#include <utility>

namespace pmembb {
namespace {

constexpr auto kStart = [](const auto& node) { return node.run.start; };

// Where an offset would come among `count` that are spread evenly from `first` to `last`.
class Interpolation {
 public:
  Interpolation(FileOffset first, FileOffset last, size_t count)
      : first_(first), last_(last), scale_(static_cast<double>(count - 1) / static_cast<double>(last - first + 1)) {}
  size_t operator()(FileOffset offset) const {
    return static_cast<size_t>(static_cast<double>(std::clamp(offset, first_, last_) - first_) * scale_);
  }

 private:
  FileOffset first_, last_;
  double scale_;
};

}  // namespace

void ExtentIndex::find(const Extent& extent, std::vector<Run*>& found) {
  if (!unsorted_.empty()) sort();
  for (auto& [nodes, disjoint] : levels_) {
    if (disjoint) {
      search_disjoint(nodes, extent, found);
    } else {
      search(nodes.data(), nodes.data() + nodes.size(), extent, found);
    }
  }
}

size_t ExtentIndex::memory() const {
  size_t nodes = unsorted_.capacity();
  for (const Level& level : levels_) nodes += level.nodes.capacity();
  return nodes * sizeof(Node);
}

// Deals the nodes into buckets first, which leaves little to compare if they are spread evenly.
ExtentIndex::Nodes ExtentIndex::sorted(Nodes nodes) {
  if (std::ranges::is_sorted(nodes, {}, kStart)) return nodes;
  const auto [least, greatest] = std::ranges::minmax(nodes, {}, kStart);
  const Interpolation bucket_of(least.run.start, greatest.run.start, nodes.size());
  std::vector<uint32_t> places(nodes.size() + 1);
  for (const Node& node : nodes) ++places[bucket_of(node.run.start) + 1];
  std::partial_sum(places.begin(), places.end(), places.begin());
  Nodes dealt(nodes.size());
  for (const Node& node : nodes) dealt[places[bucket_of(node.run.start)]++] = node;
  for (uint32_t first = 0; const uint32_t end : places) {
    if (end - first > 1) std::ranges::sort(dealt.begin() + first, dealt.begin() + end, {}, kStart);
    first = end;
  }
  return dealt;
}

void ExtentIndex::sort() {
  Nodes nodes = sorted(std::exchange(unsorted_, {}));
  for (; !levels_.empty() && levels_.back().nodes.size() < 2 * nodes.size(); levels_.pop_back()) {
    Nodes& older = levels_.back().nodes;
    size_ -= std::erase_if(older, [](const Node& node) { return node.run.count == 0; });
    if (older.empty()) continue;
    Nodes merged(older.size() + nodes.size());
    std::ranges::merge(older, nodes, merged.begin(), {}, kStart, kStart);
    nodes = std::move(merged);
  }
  nodes.shrink_to_fit();
  const auto overlap = [](const Node& a, const Node& b) { return a.run.end() > b.run.start; };
  const bool disjoint = std::ranges::adjacent_find(nodes, overlap) == nodes.end();
  if (!disjoint) link(nodes.data(), nodes.data() + nodes.size());
  levels_.push_back({std::move(nodes), disjoint});
}

// Gallops from a guess, so that evenly spread runs cost one cache miss instead of one for each level of a tree.
void ExtentIndex::search_disjoint(Nodes& nodes, const Extent& extent, std::vector<Run*>& found) {
  size_t low = Interpolation(nodes.front().run.start, nodes.back().run.start, nodes.size())(extent.first);
  size_t high = low + 1;
  for (size_t step = 1; low > 0 && nodes[low].run.start > extent.first; step *= 2) low -= std::min(step, low);
  for (size_t step = 1; high < nodes.size() && nodes[high].run.start <= extent.first; step *= 2) {
    high = std::min(high + step, nodes.size());
  }
  auto node = std::ranges::upper_bound(nodes.begin() + low + 1, nodes.begin() + high, extent.first, {}, kStart) - 1;
  for (; node != nodes.end() && node->run.start < extent.end; ++node) {
    if (node->run.end() > extent.first) found.push_back(&node->run);
  }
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
