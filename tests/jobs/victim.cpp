// A job that is killed at a given moment, and the check of what it leaves.
//   victim write FILE SEED MICROSECONDS   rewrites FILE, round after round, until it is killed
//   victim read FILE SEED                 checks FILE through MPI-IO
//   victim check FILE SEED                checks FILE with POSIX
// In each round the file's slots change hands, so that writes overlap between ranks and nodes. FILE.acks has, for each
// slot, the last round whose write has returned. A slot must hold that round's bytes, or those of the next.

#include "tests/jobs/victim.hpp"

#include <mpi.h>

#include <fstream>
#include <iostream>

namespace {

using namespace victim;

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
      const std::vector<uint64_t> words = words_of(starts, slot, round);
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
      if (!is_of_rounds(words[index], index, acks[slot], acks[slot] + 1)) {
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
