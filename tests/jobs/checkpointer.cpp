// A job that rewrites a checkpoint until it is killed, and the check of what can be recovered.
//   checkpointer write|read|check FILE SEED [MICROSECONDS]
// `read` checks FILE through MPI-IO, and `check` with POSIX. If SEED divides by 4, FILE is an HDF5 file with one
// dataset. The slots of the checkpoint change hands in each round. FILE.acks has the last round that a sync or close
// has acknowledged, and the last that has begun. Each byte must be of one from the first to the second.

#include <hdf5.h>
#include <mpi.h>

#include <fstream>
#include <iostream>
#include <optional>

#include "tests/jobs/victim.hpp"

namespace {

using namespace victim;

constexpr const char* kDataset = "state";

void require(bool condition, const char* what) {
  if (condition) return;
  std::cerr << what << " has failed\n";
  std::_Exit(EXIT_FAILURE);
}

class Checkpoint {
 public:
  // Without `through_mpi`, only for HDF5.
  Checkpoint(const std::string& path, uint64_t seed, bool writes, bool through_mpi = true) : is_hdf5_(seed % 4 == 0) {
    if (!is_hdf5_) {
      MPI_File_open(MPI_COMM_WORLD, path.c_str(), writes ? MPI_MODE_RDWR : MPI_MODE_RDONLY, MPI_INFO_NULL, &file_);
      return;
    }
    const hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    if (through_mpi) H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL);
    const hsize_t words = slot_starts(seed).back();
    hdf5_ = writes ? H5Fcreate(path.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, access)
                   : H5Fopen(path.c_str(), H5F_ACC_RDONLY, access);
    dataset_ = writes ? H5Dcreate2(hdf5_, kDataset, H5T_NATIVE_UINT64, H5Screate_simple(1, &words, nullptr),
                                   H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT)
                      : H5Dopen2(hdf5_, kDataset, H5P_DEFAULT);
    require(dataset_ >= 0, "opening the dataset");
  }
  Checkpoint(const Checkpoint&) = delete;
  ~Checkpoint() {
    require(is_hdf5_ ? H5Dclose(dataset_) >= 0 && H5Fclose(hdf5_) >= 0 : MPI_File_close(&file_) == 0, "closing");
  }

  void move(bool writes, hsize_t first, std::vector<uint64_t>& words) {
    const hsize_t count = words.size();
    if (!is_hdf5_) {
      writes ? MPI_File_write_at(file_, first * 8, words.data(), count, MPI_UINT64_T, MPI_STATUS_IGNORE)
             : MPI_File_read_at(file_, first * 8, words.data(), count, MPI_UINT64_T, MPI_STATUS_IGNORE);
      return;
    }
    const hid_t memory = H5Screate_simple(1, &count, nullptr);
    const hid_t place = H5Dget_space(dataset_);
    H5Sselect_hyperslab(place, H5S_SELECT_SET, &first, nullptr, &count, nullptr);
    require((writes ? H5Dwrite(dataset_, H5T_NATIVE_UINT64, memory, place, H5P_DEFAULT, words.data())
                    : H5Dread(dataset_, H5T_NATIVE_UINT64, memory, place, H5P_DEFAULT, words.data())) >= 0,
            "a transfer");
    H5Sclose(memory);
    H5Sclose(place);
  }

  void sync() { require(is_hdf5_ ? H5Fflush(hdf5_, H5F_SCOPE_GLOBAL) >= 0 : MPI_File_sync(file_) == 0, "a sync"); }
  bool is_hdf5() const { return is_hdf5_; }

 private:
  const bool is_hdf5_;
  MPI_File file_ = MPI_FILE_NULL;
  hid_t hdf5_ = -1;
  hid_t dataset_ = -1;
};

[[noreturn]] void write_until_killed(const std::string& path, uint64_t seed, long microseconds) {
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const auto starts = slot_starts(seed);
  const auto acks = map_acks(path);
  std::mt19937_64 random(seed);
  const int writers = seed % 3 == 0 ? static_cast<int>(1 + random() % ranks) : ranks;
  const int doomed = static_cast<int>(random() % ranks);
  std::optional<Checkpoint> checkpoint;
  for (uint64_t round = 1;; ++round) {
    if (!checkpoint) checkpoint.emplace(path, seed, true);
    acks[1] = round;
    for (size_t slot = (rank + round) % writers; rank < writers && slot < kSlots; slot += writers) {
      std::vector<uint64_t> words = words_of(starts, slot, round);
      checkpoint->move(true, starts[slot], words);
    }
    // Creating an HDF5 file again would empty it.
    random() % 3 == 0 && !checkpoint->is_hdf5() ? checkpoint.reset() : checkpoint->sync();
    acks[0] = round;
    MPI_Barrier(MPI_COMM_WORLD);
    if (round == 1 && rank == doomed) die_in(microseconds);
  }
}

int check(const std::string& path, const std::vector<uint64_t>& words) {
  const auto acks = map_acks(path);
  require(acks[0] != 0, "the first round");
  for (uint64_t index = 0; index < words.size(); ++index) {
    if (is_of_rounds(words[index], index, acks[0], acks[1])) continue;
    std::cerr << "byte " << index * 8 << " is of round " << (words[index] >> 40) << ", but round " << acks[0]
              << " was acknowledged\n";
    return 1;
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
    if (seed % 4 == 0) Checkpoint(path, seed, false, false).move(false, 0, words);
    if (seed % 4 != 0) std::ifstream(path).read(reinterpret_cast<char*>(words.data()), words.size() * 8);
    return check(path, words);
  }
  MPI_Init(&argc, &argv);
  MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
  if (command == "write") write_until_killed(path, seed, std::atol(argv[4]));
  Checkpoint(path, seed, false).move(false, 0, words);
  MPI_Finalize();
  return check(path, words);
}
