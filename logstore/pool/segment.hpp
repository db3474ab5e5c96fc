#pragma once

#include <optional>
#include <vector>

#include "logstore/pool/pool.hpp"
#include "logstore/pool/run.hpp"

namespace pmembb {

// Acknowledged data that fails its checksum. If the record's header is lost, `extent` is all that it might have
// covered.
struct Damage {
  Extent extent;
  bool exact = true;
};

// A view of one segment in this node's pool. Nothing that it reads there is trusted.
class Segment {
 public:
  Segment(Pool& pool, uint32_t index) : pool_(&pool), index_(index) {}

  uint32_t index() const { return index_; }
  // The generation that `take` gave it, which may be over by now.
  uint64_t generation() const { return taken_; }
  SegmentEntry& entry() const { return pool_->segment(index_); }
  SegmentState state() const { return {entry().state}; }
  uint32_t records() const { return std::min(state().records(), pool_->geometry().most_records()); }
  const Record& record(uint32_t index) const { return pool_->at<Record>(pool_->geometry().record(index_, index)); }
  std::byte* payload() const { return pool_->address(pool_->geometry().payload(index_)); }

  // The part of a sealed segment's extent that is not freed, and the part that is not yet written.
  Extent live() const { return {std::max<FileOffset>(entry().first, entry().freed_below), entry().end}; }
  Extent unwritten() const { return live() & Extent{entry().written_below}; }
  uint64_t unwritten_bytes() const;

  // These six need the lock of the segment's log, and the first the pool's lock too. After the others, the caller
  // narrows the zones.
  // With a `number`, the generation ends in those 16 bits.
  void take(uint64_t token, std::optional<uint16_t> number = std::nullopt);
  // Waits for a record that is being added, unless its job has died.
  void seal();
  // For its writer, who has left it in `state`, and need not read the records again.
  void seal(SegmentState state, const Summary& summary);
  void summarize(bool trusted);
  void release();
  void release_unflushed();

  // Makes the first `count` records persistent, but does not yet say so in the entry.
  void flush_records(uint32_t count) const;

  // Null unless it holds parity, and says so in a header that is sound.
  ParityHeader* parity() const;

  // Checks every record of a sealed segment.
  std::vector<Damage> verify() const;

  // After a reboot: keeps the durable records, and those after them that are whole.
  void drop_torn_tail();
  Stamp latest_stamp() const;

 private:
  void set_summary(const Summary& summary);
  bool header_valid(uint32_t index) const;
  bool payload_valid(const Record& record) const;

  Pool* pool_;
  uint32_t index_;
  uint64_t taken_ = 0;
};

}  // namespace pmembb
