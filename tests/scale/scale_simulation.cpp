// Drives the real drain planner and index over the logs of a simulated job, and prints what they cost as JSON. It fails
// if a byte is not found, or if an index outgrows its limit, or if an aggregator has too much to do.
//   scale_simulation segmented|strided|subarray NODES_IN_X NODES_IN_Y NODES_IN_Z EDGE
// Each rank writes EDGE^3 doubles.

#include <malloc.h>

#include <nlohmann/json.hpp>

#include "fcoll/drain_plan.hpp"
#include "tests/scale/simulated_job.hpp"

namespace pmembb {
namespace {

using Json = nlohmann::ordered_json;
using Grid = std::array<uint32_t, 3>;  // The fastest dimension first.

constexpr uint64_t kIndexMemory = 8 * kMiB;
constexpr uint32_t kAggregatorsPerNode = 8;
constexpr double kGreatestLoad = 1.3;
constexpr uint64_t kReadBack = 128 * kMiB;

uint32_t volume(const Grid& grid) { return grid[0] * grid[1] * grid[2]; }
Grid place_in(const Grid& grid, uint32_t n) { return {n % grid[0], n / grid[0] % grid[1], n / grid[0] / grid[1]}; }

Checkpoint subarray(const Grid& nodes, uint64_t edge) {
  static constexpr Grid kRanks{2, 5, 5};
  const uint64_t length = edge * sizeof(double);
  const uint64_t row = length * kRanks[0] * nodes[0];
  const uint64_t plane = row * edge * kRanks[1] * nodes[1];
  const uint64_t rows = std::min(edge, Record::kLargestPayload / length);
  const auto corner = [=](uint64_t x, uint64_t y, uint64_t z) { return x * length + (y * row + z * plane) * edge; };
  return {edge * edge / rows,
          [=](uint32_t rank, uint64_t record) {
            const auto [x, y, z] = place_in(kRanks, rank);
            return Pattern{corner(x, y, z) + record * rows / edge * plane + record * rows % edge * row, length, row,
                           rows};
          },
          [=](uint32_t node) {
            const auto [x, y, z] = place_in(nodes, node);
            return corner(x * kRanks[0], y * kRanks[1], z * kRanks[2]);
          }};
}

Checkpoint checkpoint_of(std::string_view name, const Grid& nodes, uint64_t edge) {
  if (name == "subarray") return subarray(nodes, edge);
  if (name != "segmented" && name != "strided") throw Error(Cause::kBadArgument, "unknown pattern {}", quote(name));
  const uint64_t bytes = edge * edge * edge * sizeof(double);
  const uint64_t length = name == "strided" ? 47008 : kMiB;
  const uint64_t to_next_rank = name == "strided" ? length : bytes;
  const uint64_t stride = name == "strided" ? length * kRanksPerNode * volume(nodes) : length;
  return {bytes / length,
          [=](uint32_t rank, uint64_t record) { return Pattern{rank * to_next_rank + record * stride, length}; },
          [=](uint32_t node) { return node * kRanksPerNode * to_next_rank; }};
}

// The most heap that has been in use at any `look`, beyond what was at first.
class Heap {
 public:
  void look() { peak_ = std::max(peak_, in_use() - std::min(in_use(), first_)); }
  uint64_t peak() const { return peak_; }

 private:
  static uint64_t in_use() {
    const auto heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
  }

  uint64_t first_ = in_use();
  uint64_t peak_ = 0;
};

// All of `extent` has been written once.
void require_logged(FileIndex& index, const Extent& extent) {
  Resolution resolution;
  for (FileOffset offset = extent.first; offset < extent.end; offset = resolution.end) {
    index.resolve({offset, std::min(extent.end, offset + kDefaultBlockSize)}, resolution);
    uint64_t found = 0;
    for (const Piece& piece : resolution.pieces) found += piece.length;
    if (found != resolution.end - offset || resolution.contested) throw Error(Cause::kIo, "wrong pieces at {}", offset);
  }
}

Json cost(SimulatedJob& job, const Heap& heap) {
  if (heap.peak() > kIndexMemory) {
    throw Error(Cause::kNoMemory, "the index took {}", format_bytes(heap.peak()));
  }
  const auto [bytes, nodes] = job.take_traffic();
  return {{"memory", heap.peak()}, {"traffic", bytes}, {"nodes_contacted", nodes}};
}

// Plans on every node, and resolves the domains of the aggregator that has most to write.
Json drain(SimulatedJob& job) {
  const uint32_t nodes = job.holders().size();
  std::vector<Extent> bounds;
  Extent span = kNowhere;
  for (uint32_t node = 0; node < nodes; ++node) {
    Extent& own = bounds.emplace_back(kNowhere);
    for (const SegmentEntry& entry : job.segments_of(node)) own |= {entry.first, entry.end};
    span |= own;
  }
  const auto plan = [&](uint32_t node, uint32_t rank) {
    return DrainPlan(span, {kMiB}, {}, {node, nodes, rank, kRanksPerNode});
  };
  std::vector<uint64_t> best(plan(0, 0).bid_count());
  for (uint32_t node = 0; node < nodes; ++node) {
    std::ranges::transform(best, plan(node, 0).bids(job.segments_of(node)), best.begin(), std::ranges::max);
  }
  plan(0, 0).even_out(best);
  std::vector<Domain> domains;
  uint64_t drained = 0;
  for (uint32_t aggregator = 0; aggregator < nodes * kAggregatorsPerNode; ++aggregator) {
    std::vector<Domain> own =
        plan(aggregator / kAggregatorsPerNode, aggregator % kAggregatorsPerNode).domains_won(best);
    uint64_t bytes = 0;
    for (const Domain& domain : own) bytes += domain.bounds.size();
    if (bytes > drained) drained = bytes, domains = std::move(own);
  }
  const double load = static_cast<double>(drained) * nodes * kAggregatorsPerNode / static_cast<double>(span.size());
  if (load > kGreatestLoad) throw Error(Cause::kIo, "an aggregator has {} times the mean load", load);

  job.take_traffic();
  Heap heap;
  std::vector<Holder> needed;
  for (const size_t holder : holders_meeting(domains, bounds)) needed.push_back(job.holders()[holder]);
  FileIndex index(job.pool());
  index.set_scope(domains.front().bounds, kNowhere);
  index.set_holders(needed);
  index.refresh(FileIndex::Poll::kAll);
  for (const Domain& domain : domains) {
    if (index.set_scope(domain.bounds, kNowhere)) index.refresh(FileIndex::Poll::kOutdated);
    for (Extent step, rest = domain.bounds; !rest.empty(); rest.first = step.end) {
      step = index.affordable_part(rest, kDefaultBlockSize);
      if (index.focus(step)) index.refresh(FileIndex::Poll::kOutdated);
      index.load_scope();
      require_logged(index, step);
      heap.look();
    }
  }
  Json result = cost(job, heap);
  result["bytes"] = drained;
  result["plan_traffic"] = best.size() * sizeof best[0] + bounds.size() * sizeof bounds[0];
  result["imbalance"] = load;
  return result;
}

// A rank in the middle of the job finds the first part of what it has written.
Json read_back(SimulatedJob& job, const Checkpoint& checkpoint) {
  Heap heap;
  FileIndex index(job.pool());
  index.set_scope(kNowhere);
  index.set_holders(job.holders());
  index.refresh(FileIndex::Poll::kAll);
  for (uint64_t record = 0, done = 0; record < checkpoint.records && done < kReadBack; ++record) {
    Pattern pattern = checkpoint.pattern(0, record);
    pattern.start += checkpoint.shift(job.holders().size() / 2);
    const bool moved = index.focus(pattern.bounds());
    if (moved) index.refresh(FileIndex::Poll::kThisNode);
    require_logged(index, pattern.piece(0));
    heap.look();
    done += pattern.bytes();
  }
  return cost(job, heap);
}

void simulate(const std::vector<std::string>& words) {
  if (words.size() != 5) throw Error(Cause::kBadArgument, "usage: scale_simulation PATTERN X Y Z EDGE");
  Grid nodes{};
  std::ranges::transform(std::span(words).subspan(1, 3), nodes.begin(), [](const auto& word) { return stoi(word); });
  const Checkpoint checkpoint = checkpoint_of(words[0], nodes, stoi(words[4]));
  SimulatedJob job(checkpoint, volume(nodes));
  const uint64_t ranks = volume(nodes) * kRanksPerNode;
  const Pattern first = checkpoint.pattern(0, 0);
  const Json result{{"pattern", words[0]},
                    {"ranks", ranks},
                    {"rank_bytes", checkpoint.records * first.bytes()},
                    {"extents", ranks * checkpoint.records * first.count},
                    {"aggregator", drain(job)},
                    {"reader", read_back(job, checkpoint)}};
  fmt::print("{}\n", result.dump());
}

}  // namespace
}  // namespace pmembb

int main(int argc, char** argv) {
  const auto failure = pmembb::failure_of([&] { pmembb::simulate({argv + 1, argv + argc}); });
  if (failure) pmembb::warn(failure->what());
  return failure ? 1 : 0;
}
