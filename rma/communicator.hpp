#pragma once

#include <mpi.h>

#include <numeric>
#include <optional>
#include <span>
#include <thread>
#include <utility>
#include <vector>

#include "base/error.hpp"

// pmembb calls MPI through the PMPI names, so that profilers see the program's calls alone.
namespace pmembb {

inline void check(int code) {
  if (code == MPI_SUCCESS) return;
  std::string text(MPI_MAX_ERROR_STRING, '\0');
  int length = 0;
  PMPI_Error_string(code, text.data(), &length);
  throw Error(Cause::kIo, "communication failed: {}", text.substr(0, length)).worth_telling();
}

// Owns a communicator whose errors are returned. The empty one stands for this process alone, and needs no MPI.
class Communicator {
 public:
  Communicator() = default;
  Communicator(Communicator&& other) noexcept { *this = std::move(other); }
  Communicator& operator=(Communicator&& other) noexcept {
    std::swap(comm_, other.comm_);
    std::swap(rank_, other.rank_);
    std::swap(size_, other.size_);
    std::swap(owned_, other.owned_);
    return *this;
  }
  ~Communicator() {
    if (owned_ && comm_ != MPI_COMM_NULL) PMPI_Comm_free(&comm_);
  }

  // The ranks of `parent` that are `members`, in the same order unless they give a `key`. Unlike a duplicate, it copies
  // no attributes of the program's.
  static Communicator split(MPI_Comm parent, bool member = true, int key = 0) {
    return split_by(parent, member ? 0 : MPI_UNDEFINED, key);
  }

  // The same for the ranks that give this rank's `colour`.
  static Communicator split_by(MPI_Comm parent, int colour, int key = 0) {
    Communicator part;
    check(PMPI_Comm_size(parent, &part.size_));
    if (part.size_ == 1) return part;
    part.size_ = 1;
    check(PMPI_Comm_split(parent, colour, key, &part.comm_));
    if (colour == MPI_UNDEFINED) return part;
    check(PMPI_Comm_set_errhandler(part.comm_, MPI_ERRORS_RETURN));
    check(PMPI_Comm_rank(part.comm_, &part.rank_));
    check(PMPI_Comm_size(part.comm_, &part.size_));
    return part;
  }

  // The program's own, for use inside a collective call of the program's on it.
  static Communicator borrow(MPI_Comm comm) {
    Communicator borrowed;
    borrowed.comm_ = comm;
    borrowed.owned_ = false;
    check(PMPI_Comm_rank(comm, &borrowed.rank_));
    check(PMPI_Comm_size(comm, &borrowed.size_));
    return borrowed;
  }

  MPI_Comm get() const { return comm_; }
  int rank() const { return rank_; }
  int size() const { return size_; }

  template <typename T>
  void broadcast(T& value, int root = 0) const {
    if (size_ == 1) return;
    if constexpr (std::is_trivially_copyable_v<T>) {
      check(PMPI_Bcast(&value, sizeof value, MPI_BYTE, root, comm_));
    } else {
      size_t count = value.size();
      broadcast(count, root);
      value.resize(count);
      if (count != 0) check(PMPI_Bcast(value.data(), count * sizeof value[0], MPI_BYTE, root, comm_));
    }
  }

  void reduce(std::span<uint64_t> values, MPI_Op operation) const {
    if (size_ > 1) check(PMPI_Allreduce(MPI_IN_PLACE, values.data(), values.size(), MPI_UINT64_T, operation, comm_));
  }

  // Not MPI's barrier, which pmembb itself takes.
  void barrier() const {
    uint64_t nothing = 0;
    reduce({&nothing, 1}, MPI_MAX);
  }

  // The same for a wait in which the agents have work to do. Open MPI would poll, and may leave them no core.
  void barrier_asleep() const {
    if (size() == 1) return;
    MPI_Request request = MPI_REQUEST_NULL;
    check(PMPI_Ibarrier(get(), &request));
    for (int done = 0; check(PMPI_Test(&request, &done, MPI_STATUS_IGNORE)), done == 0;)
      std::this_thread::sleep_for(std::chrono::microseconds(100));
  }

  // Every rank's bytes, one after the other, on rank 0.
  std::string gather(const std::string& mine) const {
    if (size_ == 1) return mine;
    const int size = static_cast<int>(mine.size());
    std::vector<int> sizes(rank_ == 0 ? size_ : 0);
    std::vector<int> places(sizes.size() + 1);
    check(PMPI_Gather(&size, 1, MPI_INT, sizes.data(), 1, MPI_INT, 0, comm_));
    std::inclusive_scan(sizes.begin(), sizes.end(), places.begin() + 1);
    std::string all(places.back(), '\0');
    check(PMPI_Gatherv(mine.data(), size, MPI_BYTE, all.data(), sizes.data(), places.data(), MPI_BYTE, 0, comm_));
    return all;
  }

  // Throws, on every rank, the error of the lowest rank that has one. That rank tells it.
  void share_failure(std::optional<Error> failure) const {
    uint64_t lowest = failure ? size_ - rank_ : 0;
    reduce({&lowest, 1}, MPI_MAX);
    if (lowest != 0) throw_from(size_ - static_cast<int>(lowest), std::move(failure));
  }

  [[noreturn]] void throw_from(int rank, std::optional<Error> failure) const {
    if (rank == rank_) failure->tell();
    Cause cause = failure ? failure->cause() : Cause::kIo;
    std::string text = failure ? failure->what() : "";
    broadcast(cause, rank);
    broadcast(text, rank);
    throw Error(cause, "{}", text);
  }

 private:
  MPI_Comm comm_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 1;
  bool owned_ = true;
};

}  // namespace pmembb
