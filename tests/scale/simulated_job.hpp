#pragma once

#include <deque>
#include <functional>

#include "tests/logstore/scratch.hpp"

namespace pmembb {

inline constexpr uint32_t kRanksPerNode = 50;

// A checkpoint in which all nodes write the same, each shifted in the file.
struct Checkpoint {
  // Of each rank on the first node.
  uint64_t records;
  std::function<Pattern(uint32_t rank, uint64_t record)> pattern;
  std::function<FileOffset(uint32_t node)> shift;
};

// The logs of a whole job. One real pool holds the first node's tables and records, but no payloads. Every node is that
// pool, seen through a RemotePool that shifts the file offsets, and counts what is read.
class SimulatedJob {
 public:
  SimulatedJob(const Checkpoint& checkpoint, uint32_t nodes);

  Pool& pool() { return pool_; }
  const std::vector<Holder>& holders() const { return holders_; }
  std::vector<SegmentEntry> segments_of(uint32_t node) const;

  // Since the last call.
  struct Traffic {
    uint64_t bytes = 0;
    uint32_t nodes = 0;
  };
  Traffic take_traffic();

 private:
  struct Node : RemotePool {
    Node(const Pool& pool, FileOffset shift) : pool(pool), shift(shift) {}
    const Geometry& geometry() const override { return pool.geometry(); }
    void get(uint64_t token, LogOffset offset, void* target, size_t size) override;
    void wait() override {}

    const Pool& pool;
    const FileOffset shift;
    uint64_t bytes_read = 0;
  };

  Scratch scratch_;
  Pool pool_;
  FileLog log_;
  std::deque<Node> nodes_;
  std::vector<Holder> holders_;
};

}  // namespace pmembb
