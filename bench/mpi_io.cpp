// The MPI-IO interfaces. Errors are fatal (main.cpp sets the handler), and verification finds short transfers.

#include <array>

#include "bench/interface.hpp"

namespace pmembb::bench {
namespace {

// Calls `move(offset, data, count, type)` for each transfer of a share, and returns the end of its data in memory.
template <typename Byte, typename move_share>
Byte* for_each_transfer(MPI_File file, MPI_Info hints, const Share& share, Byte* data, move_share move) {
  if (!share.subarray) {
    for (const Piece& piece : share.pieces) {
      move(piece.offset, data, static_cast<int>(piece.length), MPI_BYTE);
      data += piece.length;
    }
    return data;
  }
  const auto& [whole, part, start] = *share.subarray;
  MPI_Datatype block = MPI_DATATYPE_NULL;
  MPI_Datatype row = MPI_DATATYPE_NULL;
  MPI_Type_create_subarray(3, whole.data(), part.data(), start.data(), MPI_ORDER_C, MPI_BYTE, &block);
  MPI_Type_contiguous(part[2], MPI_BYTE, &row);
  MPI_Type_commit(&block);
  MPI_Type_commit(&row);
  MPI_File_set_view(file, 0, MPI_BYTE, block, "native", hints);
  move(0, data, part[0] * part[1], row);
  MPI_Type_free(&block);
  MPI_Type_free(&row);
  return data + std::ssize(share.pieces) * part[2];
}

struct WriteCalls {
  using Byte = const std::byte;
  static constexpr int kMode = MPI_MODE_CREATE | MPI_MODE_WRONLY;
  static constexpr auto kIndependent = MPI_File_write_at;
  static constexpr auto kCollective = MPI_File_write_at_all;
  static constexpr auto kNonblocking = MPI_File_iwrite_at;
  static constexpr auto kShared = MPI_File_write_shared;
  static constexpr auto kOrdered = MPI_File_write_ordered;
};

struct ReadCalls {
  using Byte = std::byte;
  static constexpr int kMode = MPI_MODE_RDONLY;
  static constexpr auto kIndependent = MPI_File_read_at;
  static constexpr auto kCollective = MPI_File_read_at_all;
  static constexpr auto kNonblocking = MPI_File_iread_at;
  static constexpr auto kShared = MPI_File_read_shared;
  static constexpr auto kOrdered = MPI_File_read_ordered;
};

// Calls MPI_Barrier after every `period` transfers, or never if `period` is 0. All ranks must count equally many.
class PeriodicBarrier {
 public:
  explicit PeriodicBarrier(int64_t period) : period_(period) {}

  void count_transfer() {
    if (++transfers_ != period_) return;
    MPI_Barrier(MPI_COMM_WORLD);
    transfers_ = 0;
  }

 private:
  int64_t period_;
  int64_t transfers_ = 0;  // since the last barrier
};

class MpiIo final : public Interface {
 public:
  MpiIo(const Options& options, MPI_Info hints)
      : api_(options.api), sync_(options.sync), barrier_every_(options.barrier_every), hints_(hints) {}

  void write(const Layout& layout, const std::byte* data) override {
    move_all<WriteCalls>(layout, data, sync_, barrier_every_);
  }
  void read(const Layout& layout, std::byte* data) override { move_all<ReadCalls>(layout, data, false, 0); }

  // A rank of pmembb lets go of a file that another has deleted at its next open, and the file system frees the file
  // only then. That work belongs to the deletion, which is not timed.
  void finish_removing(const Layout& layout) override {
    const std::string path = layout.shares.front().path + ".of-rank-" + std::to_string(layout.rank);
    MPI_File file = MPI_FILE_NULL;
    MPI_File_open(MPI_COMM_SELF, path.c_str(), WriteCalls::kMode | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
    MPI_File_close(&file);
  }

 private:
  static constexpr int kRequestsInFlight = 16;

  template <typename Calls>
  void move_all(const Layout& layout, typename Calls::Byte* data, bool sync, int64_t barrier_every) {
    PeriodicBarrier barrier(barrier_every);
    for (const Share& share : layout.shares) {
      MPI_File file = MPI_FILE_NULL;
      MPI_File_open(share.exclusive ? MPI_COMM_SELF : MPI_COMM_WORLD, share.path.c_str(), Calls::kMode, hints_, &file);
      data = move_share<Calls>(file, share, data, barrier);
      if (sync) MPI_File_sync(file);
      MPI_File_close(&file);
    }
  }

  template <typename Calls>
  typename Calls::Byte* move_share(MPI_File file, const Share& share, typename Calls::Byte* data,
                                   PeriodicBarrier& barrier) {
    const auto each = [&](auto move) {
      return for_each_transfer(file, hints_, share, data, [&](auto... transfer) {
        move(transfer...);
        barrier.count_transfer();
      });
    };
    MPI_Status status;
    switch (api_) {
      case Api::kCollective:
        return each([&](auto... transfer) { Calls::kCollective(file, transfer..., &status); });
      case Api::kShared:
        return each([&](MPI_Offset, auto... transfer) { Calls::kShared(file, transfer..., &status); });
      case Api::kOrdered:
        return each([&](MPI_Offset, auto... transfer) { Calls::kOrdered(file, transfer..., &status); });
      case Api::kNonblocking: {
        std::array<MPI_Request, kRequestsInFlight> requests{};
        int started = 0;
        auto* end = each([&](auto... transfer) {
          Calls::kNonblocking(file, transfer..., &requests[started]);
          started = (started + 1) % kRequestsInFlight;
          if (started == 0) MPI_Waitall(kRequestsInFlight, requests.data(), MPI_STATUSES_IGNORE);
        });
        MPI_Waitall(started, requests.data(), MPI_STATUSES_IGNORE);
        return end;
      }
      default:
        return each([&](auto... transfer) { Calls::kIndependent(file, transfer..., &status); });
    }
  }

  Api api_;
  bool sync_;
  int64_t barrier_every_;
  MPI_Info hints_;
};

}  // namespace

std::unique_ptr<Interface> make_mpi_io(const Options& options, MPI_Info hints) {
  return std::make_unique<MpiIo>(options, hints);
}

}  // namespace pmembb::bench
