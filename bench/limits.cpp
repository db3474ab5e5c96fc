// What pmembb is measured against besides other MPI-IO layers: a bare copy, one MPI_Get for each read, and a bare disk.

#include <fcntl.h>
#include <libpmem.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <system_error>

#include "bench/interface.hpp"

namespace pmembb::bench {
namespace {

// Lays the pieces out one after another, each on a cache line of its own, and returns the space that they take.
template <typename Visit>
int64_t for_each_slot(const Layout& layout, Visit visit) {
  constexpr int64_t kLine = 64;
  int64_t in_slots = 0;
  int64_t in_data = 0;
  for (const Share& share : layout.shares) {
    for (const Piece& piece : share.pieces) {
      visit(in_slots, in_data, piece.length);
      in_slots += (piece.length + kLine - 1) / kLine * kLine;
      in_data += piece.length;
    }
  }
  return in_slots;
}

// Non-temporal, unfenced copies into a faulted-in tmpfs mapping, and memcpy out of it.
class CopyLimit : public Interface {
 public:
  explicit CopyLimit(const Layout& layout) : size_(for_each_slot(layout, [](auto...) {})) {
    const int file = memfd_create("pmembb-bench", MFD_CLOEXEC);
    void* address = MAP_FAILED;
    if (ftruncate(file, size_) == 0) address = mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (address == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "cannot map a tmpfs file");
    close(file);
    slots_ = static_cast<std::byte*>(address);
    std::memset(slots_, 0, size_);
  }
  ~CopyLimit() override { munmap(slots_, size_); }

  void write(const Layout& layout, const std::byte* data) override {
    for_each_slot(layout, [&](int64_t slot, int64_t at, int64_t length) {
      pmem_memcpy(slots_ + slot, data + at, length, PMEM_F_MEM_NONTEMPORAL | PMEM_F_MEM_NODRAIN);
    });
    pmem_drain();
  }

  void read(const Layout& layout, std::byte* data) override {
    for_each_slot(layout,
                  [&](int64_t slot, int64_t at, int64_t length) { std::memcpy(data + at, slots_ + slot, length); });
  }

  void remove(const Layout& /*layout*/) override {}

 protected:
  int64_t size_;
  std::byte* slots_;
};

// Reads each piece from its writer's mapping with one round trip.
class GetBaseline final : public CopyLimit {
 public:
  explicit GetBaseline(const Layout& layout) : CopyLimit(layout) {
    MPI_Win_create(slots_, size_, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window_);
  }
  ~GetBaseline() override { MPI_Win_free(&window_); }

  void read(const Layout& layout, std::byte* data) override {
    MPI_Win_lock(MPI_LOCK_SHARED, layout.rank, MPI_MODE_NOCHECK, window_);
    for_each_slot(layout, [&](int64_t slot, int64_t at, int64_t length) {
      const int count = static_cast<int>(length);
      MPI_Get(data + at, count, MPI_BYTE, layout.rank, slot, count, MPI_BYTE, window_);
      MPI_Win_flush_local(layout.rank, window_);
    });
    MPI_Win_unlock(layout.rank, window_);
  }

 private:
  MPI_Win window_ = MPI_WIN_NULL;
};

// Direct writes of 4 MiB over a file of each rank's own, whose blocks are allocated, and one fsync.
class DiskLimit final : public Interface {
 public:
  explicit DiskLimit(const Layout& layout)
      : file_(open((std::filesystem::absolute(layout.shares.front().path).parent_path()).c_str(),
                   O_TMPFILE | O_WRONLY | O_DIRECT | O_CLOEXEC, 0600)) {
    require(file_ >= 0 && fallocate(file_, 0, 0, layout.bytes) == 0);
  }
  ~DiskLimit() override { close(file_); }

  void write(const Layout& layout, const std::byte* data) override {
    constexpr int64_t kBlock = 4 << 20;
    const int64_t end = layout.bytes / 4096 * 4096;
    for (int64_t done = 0; done < end; done += kBlock) {
      const int64_t size = std::min(kBlock, end - done);
      require(pwrite(file_, data + done, size, done) == size);
    }
    require(fsync(file_) == 0);
  }
  void read(const Layout& /*layout*/, std::byte* /*data*/) override { throw std::logic_error("direct only writes"); }
  void remove(const Layout& /*layout*/) override {}

 private:
  static void require(bool done) {
    if (!done) throw std::system_error(errno, std::generic_category(), "cannot write directly");
  }

  int file_;
};

}  // namespace

std::unique_ptr<Interface> make_disk_limit(const Layout& layout) { return std::make_unique<DiskLimit>(layout); }
std::unique_ptr<Interface> make_copy_limit(const Layout& layout) { return std::make_unique<CopyLimit>(layout); }

std::unique_ptr<Interface> make_get_baseline(const Layout& layout) { return std::make_unique<GetBaseline>(layout); }

}  // namespace pmembb::bench
