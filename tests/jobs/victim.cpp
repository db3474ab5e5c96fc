// A job that is killed at a given moment, and the check of what it leaves.
//   victim write FILE SEED MICROSECONDS   rewrites FILE, round after round, until it is killed
//   victim read FILE SEED                 checks FILE through MPI-IO
//   victim check FILE SEED                checks FILE with POSIX
// In each round the file's slots change hands, so that writes overlap between ranks and nodes. FILE.acks has, for each
// slot, the last round whose write has returned. A slot must hold that round's bytes, or those of the next.

#include <fcntl.h>
#include <mpi.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdint>
#include <ctime>
#include <fstream>
#include <iostream>
#include <random>
#include <span>
#include <string>
#include <vector>

namespace {

constexpr size_t kSlots = 96;

uint64_t word_of(uint64_t index, uint64_t round) {
  return round == 0 ? 0 : round << 40 | (index * 2654435761 + round) % (1ULL << 40);
}

// The index of each slot's first word, and the end. A few slots are large enough to bypass the log.
std::vector<uint64_t> slot_starts(uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<uint64_t> starts{0};
  while (starts.size() <= kSlots) starts.push_back(starts.back() + 1 + random() % (random() % 24 == 0 ? 60000 : 3000));
  return starts;
}

std::span<volatile uint64_t> map_acks(const std::string& path) {
  const int file = open((path + ".acks").c_str(), O_RDWR | O_CREAT, 0600);
  if (ftruncate(file, kSlots * sizeof(uint64_t)) != 0) std::abort();
  return {static_cast<uint64_t*>(mmap(nullptr, kSlots * sizeof(uint64_t), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)),
          kSlots};
}

void die_in(long microseconds) {
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = SIGKILL;
  timer_t timer{};
  const itimerspec when{{}, {microseconds / 1'000'000, microseconds % 1'000'000 * 1000}};
  if (timer_create(CLOCK_MONOTONIC, &event, &timer) != 0 || timer_settime(timer, 0, &when, nullptr) != 0) std::abort();
}

[[noreturn]] void write_until_killed(const std::string& path, uint64_t seed, long microseconds) {
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const auto starts = slot_starts(seed);
  const auto acks = map_acks(path);
  std::mt19937_64 random(seed);
  MPI_File file = MPI_FILE_NULL;
  for (uint64_t round = 1;; ++round) {
    if (file == MPI_FILE_NULL)
      MPI_File_open(MPI_COMM_WORLD, path.c_str(), MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    if (round == 1) die_in(microseconds);
    for (size_t slot = (rank + round) % ranks; slot < kSlots; slot += ranks) {
      std::vector<uint64_t> words;
      for (uint64_t index = starts[slot]; index < starts[slot + 1]; ++index) words.push_back(word_of(index, round));
      MPI_File_write_at(file, starts[slot] * 8, words.data(), words.size(), MPI_UINT64_T, MPI_STATUS_IGNORE);
      acks[slot] = round;
    }
    const uint64_t ending = random() % 4;
    if (ending == 0) MPI_File_sync(file);
    if (ending == 1) MPI_File_close(&file);
    MPI_Barrier(MPI_COMM_WORLD);
  }
}

int check(const std::string& path, uint64_t seed, const std::vector<uint64_t>& words) {
  const auto starts = slot_starts(seed);
  const auto acks = map_acks(path);
  for (size_t slot = 0; slot < kSlots; ++slot) {
    for (uint64_t index = starts[slot]; index < starts[slot + 1]; ++index) {
      // The write that was under way may have stopped inside a word.
      const uint64_t old_bits = words[index] ^ word_of(index, acks[slot]);
      const uint64_t new_bits = words[index] ^ word_of(index, acks[slot] + 1);
      for (int shift = 0; shift < 64; shift += 8) {
        if ((old_bits >> shift & 0xff) == 0 || (new_bits >> shift & 0xff) == 0) continue;
        std::cerr << "slot " << slot << " at byte " << index * 8 << " is of round " << (words[index] >> 40)
                  << ", but round " << acks[slot] << " had returned\n";
        return 1;
      }
    }
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  const std::string command = argv[1];
  const std::string path = argv[2];
  const uint64_t seed = std::strtoull(argv[3], nullptr, 10);
  std::vector<uint64_t> words(slot_starts(seed).back());
  if (command == "check") {
    std::ifstream(path).read(reinterpret_cast<char*>(words.data()), words.size() * 8);
    return check(path, seed, words);
  }
  MPI_Init(&argc, &argv);
  MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
  if (command == "write") write_until_killed(path, seed, std::atol(argv[4]));
  MPI_File file = MPI_FILE_NULL;
  MPI_File_open(MPI_COMM_WORLD, path.c_str(), MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
  MPI_File_read_at(file, 0, words.data(), words.size(), MPI_UINT64_T, MPI_STATUS_IGNORE);
  MPI_File_close(&file);
  MPI_Finalize();
  return check(path, seed, words);
}
