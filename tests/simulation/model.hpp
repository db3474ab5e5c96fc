#pragma once

#include "tests/simulation/scenario.hpp"

// What the contract lets a file hold. It knows nothing of logs: only which writes have been promised to last, and which
// calls the program has put in order.
namespace pmembb::simulation {

// The span of one plan's run. A job comes after all those that had ended when it began.
struct Lifetime {
  uint64_t began = 0;
  uint64_t ended = kNever;
};

// For each rank of a job, how many of its calls are known to have returned.
using VectorClock = std::array<uint16_t, kMostRanks>;

// The start of a call.
struct Moment {
  const Lifetime* job;
  int rank = 0;
  int node = 0;
  uint64_t time = 0;
  VectorClock knows{};
};

// One write, or the zeros of a truncation, in any number of cells.
struct Write {
  Moment began;
  uint16_t tick = 0;  // Ranks that know of more calls of the writer than this know that it has ended.
  uint8_t label = 0;  // 0 for zeros.
  int handle = 0;
  uint64_t ended = kNever;
  bool succeeded = false;
  bool in_sync_mode = false;

  bool ended_as_burst = false;  // Its rank has since passed a barrier, a sync or a close.
  bool durable = false;         // It must survive a power cut.
  bool kept_by_log = false;     // It must survive a failure of the file system's write-back.

  bool may_be_late = false;  // Reads may miss it, but the file must have it in the end.
  bool may_be_lost = false;
  bool meets_recovery = false;    // Another job may be applying a dead job's burst at this very moment.
  bool may_be_reordered = false;  // It may end up over a later write of its job on another node.
};

class FileModel {
 public:
  FileModel();

  // The byte that fills a cell of a write.
  static uint8_t byte_of(uint8_t label, int cell) { return label == 0 ? 0 : 1 + (label + 7 * cell) % 255; }

  uint8_t new_label() { return last_label_ = last_label_ % 255 + 1; }
  Write& add(const Write& write, int first_cell, int end_cell);
  std::list<Write>& writes() { return writes_; }

  // `bytes` is what a read from `first_cell` on has returned, with zeros for what lay past the end. A `last` read is
  // one of the real file after all recovery.
  void check_read(const Moment& read, int first_cell, std::string_view bytes, bool last = false) const;
  void check_size(const Moment& call, uint64_t size) const;
  // Whether two ranks have written to one cell in no order.
  bool has_races() const;

 private:
  bool allows(const Moment& read, int cell, uint8_t byte, bool last) const;

  Lifetime before_all_{0, 0};
  std::list<Write> writes_;
  std::array<std::vector<const Write*>, kCells> cells_;
  uint8_t last_label_ = 0;
};

}  // namespace pmembb::simulation
