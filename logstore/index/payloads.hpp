#pragma once

#include <absl/container/flat_hash_map.h>

#include <span>
#include <vector>

#include "logstore/index/file_index.hpp"

namespace pmembb {

// Brings the bytes of pieces within reach: those on this node are used in place, and those on others are fetched, with
// one read for each stretch of a segment. Not thread-safe.
class Payloads {
 public:
  // With `read_ahead`, small reads that follow each other in a segment fetch more, and are then served from memory.
  // That is safe because records never change: the index alone says which of them count.
  Payloads(FileIndex& index, bool read_ahead) : index_(index), read_ahead_(read_ahead) {}
  ~Payloads();

  // Starts the reads, and returns how many bytes they move.
  uint64_t request(std::span<const Piece> pieces);
  void wait();

  // After `wait`, for a piece of the last request.
  const std::byte* of(const Piece& piece) const {
    const std::byte* payload = index_.segment(piece.segment).payload;
    return payload != nullptr ? payload + piece.position : fetched(piece);
  }

 private:
  struct Stretch {
    uint32_t segment;
    uint32_t first;
    uint32_t end;
    std::byte* bytes = nullptr;
  };
  struct Ahead {
    Stretch stretch{};
    std::vector<std::byte> bytes;
  };

  const std::byte* fetched(const Piece& piece) const;
  void plan_stretches();
  bool read_ahead(Stretch& stretch);

  FileIndex& index_;
  const bool read_ahead_;
  std::vector<Piece> remote_;
  std::vector<Stretch> stretches_;  // Sorted by segment and position.
  std::vector<std::byte> staging_;
  std::vector<RemotePool*> awaited_;
  absl::flat_hash_map<uint32_t, Ahead> ahead_;  // By segment.
  uint64_t ahead_bytes_ = 0;
  uint64_t edition_ = 0;
};

}  // namespace pmembb
