#pragma once

#include "fcoll/job.hpp"

namespace pmembb {

// Reads one version of a file from the caches of the job's nodes. Whatever goes wrong, it only serves less. Not
// thread-safe.
class CacheReader {
 public:
  // Null if no node is known to have any version of the file.
  static std::unique_ptr<CacheReader> of(Job& job, const RealFile& file);

  CacheReader(Job& job, const RealFile& file, std::span<const JobCache::Place> places);

  const RealFile::Version& version() const { return version_; }
  // Returns how much of the front of `extent` it has read.
  uint64_t read(const Extent& extent, std::byte* target);
  // The first offset after `offset` that it may be able to serve.
  FileOffset next_cached(FileOffset offset) const;

 private:
  struct Span {
    Extent extent;
    uint32_t segment;
  };
  struct Node {
    JobCache::Place place;
    std::vector<Span> spans;  // Sorted.
    // Of reading its table. A node may still be loading.
    uint64_t due = 0;
    uint64_t pause = 0;
  };

  Holder holder_of(const Node& node) const { return {job_.self().pool_of(node.place.node), 0, key_.version}; }
  void read_table(Node& node);
  Span* span_at(Node& node, FileOffset offset);
  uint64_t read_span(Node& node, Span& span, const Extent& extent, std::byte* target);
  bool fetch(Node& node, Span& span, const Extent& chunks, std::byte* target);

  Job& job_;
  const RealFile::Version version_;
  const CacheKey key_;
  std::vector<Node> nodes_;  // This one comes first.
  uint64_t known_spans_ = 0;
  Extent buffered_{0, 0};
  std::vector<std::byte> buffer_;
  std::vector<uint32_t> checksums_;
};

}  // namespace pmembb
