#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <ctime>
#include <random>
#include <span>
#include <string>
#include <vector>

// For jobs that rewrite the slots of a file, round after round, until they are killed.
namespace victim {

inline constexpr size_t kSlots = 96;

inline uint64_t word_of(uint64_t index, uint64_t round) {
  return round == 0 ? 0 : round << 40 | (index * 2654435761 + round) % (1ULL << 40);
}

// The index of each slot's first word, and the end. A few slots are large enough to bypass the log.
inline std::vector<uint64_t> slot_starts(uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<uint64_t> starts{0};
  while (starts.size() <= kSlots) starts.push_back(starts.back() + 1 + random() % (random() % 24 == 0 ? 60000 : 3000));
  return starts;
}

inline std::span<volatile uint64_t> map_acks(const std::string& path) {
  const int file = open((path + ".acks").c_str(), O_RDWR | O_CREAT, 0600);
  if (ftruncate(file, kSlots * sizeof(uint64_t)) != 0) std::abort();
  return {static_cast<uint64_t*>(mmap(nullptr, kSlots * sizeof(uint64_t), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)),
          kSlots};
}

inline void die_in(long microseconds) {
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = SIGKILL;
  timer_t timer{};
  const itimerspec when{{}, {microseconds / 1'000'000, microseconds % 1'000'000 * 1000}};
  if (timer_create(CLOCK_MONOTONIC, &event, &timer) != 0 || timer_settime(timer, 0, &when, nullptr) != 0) std::abort();
}

inline std::vector<uint64_t> words_of(const std::vector<uint64_t>& starts, size_t slot, uint64_t round) {
  std::vector<uint64_t> words;
  for (uint64_t index = starts[slot]; index < starts[slot + 1]; ++index) words.push_back(word_of(index, round));
  return words;
}

// A write that was under way may have stopped inside a word.
inline bool is_of_rounds(uint64_t word, uint64_t index, uint64_t first, uint64_t last) {
  for (int shift = 0; shift < 64; shift += 8) {
    bool found = false;
    for (uint64_t round = first; round <= last; ++round)
      found = found || ((word ^ word_of(index, round)) >> shift & 0xff) == 0;
    if (!found) return false;
  }
  return true;
}

}  // namespace victim
