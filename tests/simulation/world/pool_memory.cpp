#include "tests/simulation/world/pool_memory.hpp"

#include <cstring>

namespace pmembb::simulation {

void PoolMemory::reset(uint64_t size) {
  for (auto* lines : {&live_, &durable_}) {
    if (!*lines) *lines = std::make_unique_for_overwrite<Line[]>(kLines);
    std::memset(lines->get(), 0, size);
  }
  durable_number_.assign(size / kCacheLine, 0);
  in_flight_.clear();
}

void PoolMemory::flush(const void* start, size_t size) {
  const size_t first = static_cast<const std::byte*>(start) - bytes().data();
  for (size_t line = first / kCacheLine; line < divide_up(first + size, kCacheLine); ++line) {
    const bool changed = std::memcmp(&live_[line], &durable_[line], kCacheLine) != 0;
    if (!changed) durable_number_.at(line) = ++flushes_;
    if (changed)
      in_flight_.push_back({&scheduler->thread(), static_cast<uint32_t>(line), ++flushes_, live_[line].bytes});
  }
}

void PoolMemory::fence() {
  std::erase_if(in_flight_, [&](const Flushed& flushed) {
    if (flushed.by != &scheduler->thread()) return false;
    if (flushed.number < durable_number_.at(flushed.line)) return true;
    durable_number_[flushed.line] = flushed.number;
    durable_[flushed.line].bytes = flushed.bytes;
    return true;
  });
}

void PoolMemory::cut_power() {
  Dice& dice = scheduler->dice();
  const auto eighths = dice.among<uint64_t>({0, 1, 4, 4, 7});
  for (const Flushed& flushed : std::exchange(in_flight_, {})) {
    if (flushed.number > durable_number_.at(flushed.line) && dice.one_in(2))
      durable_[flushed.line].bytes = flushed.bytes;
  }
  for (size_t line = 0; line < durable_number_.size(); ++line) {
    if (std::memcmp(&live_[line], &durable_[line], kCacheLine) == 0) continue;
    dice.below(8) < eighths ? durable_[line] = live_[line] : live_[line] = durable_[line];
  }
}

}  // namespace pmembb::simulation
