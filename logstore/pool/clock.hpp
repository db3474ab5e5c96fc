#pragma once

#include "logstore/pool/format.hpp"

namespace pmembb {

// The node's hybrid logical clock: the monotonic clock plus an offset that all users of the pool share, and that only
// grows. Within a node it orders writes exactly. Between nodes it does so once it has been carried with `raise`.
class Clock {
 public:
  explicit Clock(PoolState& state) : state_(state) {}

  Stamp now() const { return nanoseconds() + state_.clock_offset; }

  // Every later stamp on this node exceeds `stamp`.
  void raise(Stamp stamp) {
    if (const uint64_t elapsed = nanoseconds(); stamp >= elapsed) state_.clock_offset.raise(stamp + 1 - elapsed);
  }

  // Stamps a write. In a job on several nodes the stamp bound is kept ahead of it, in steps, so that writers rarely
  // store to the word that they share.
  Stamp stamp() {
    const Stamp stamp = now();
    if (carried_ && stamp > state_.stamp_bound) state_.stamp_bound.raise(stamp + kBoundLead);
    return stamp;
  }

  // To be called once a stamped write has been published. Whoever tells another node anything later finds the count
  // odd, or raised since.
  void note_write() {
    if (const uint64_t count = carried_ ? state_.local_writes : uint64_t{1}; count % 2 == 0)
      state_.local_writes.replace(count, count + 1);
  }

  void set_carried() { carried_ = true; }

 private:
  static constexpr uint64_t kBoundLead = 20'000;

  PoolState& state_;
  bool carried_ = false;
};

}  // namespace pmembb
