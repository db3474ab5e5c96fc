#include "logstore/pool/medium.hpp"

#include <libpmem.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <array>

#include "base/error.hpp"
#include "base/host.hpp"
#include "base/newer_linux.hpp"
#include "logstore/pool/format.hpp"

namespace pmembb {
namespace {

// Stores to each page what it holds, without losing what another process stores meanwhile. It orders nothing.
void make_dirty(uintptr_t start, size_t size) {
  for (uintptr_t page = round_down(start, kPage); page < start + size; page += kPage)
    __atomic_fetch_add(reinterpret_cast<volatile uint64_t*>(page), 0, __ATOMIC_RELAXED);
}

class MappedMedium : public Medium {
 public:
  MappedMedium(std::span<std::byte> bytes, MediumKind kind, int file, std::string path)
      : Medium(bytes, kind), file_(file), path_(std::move(path)) {}
  ~MappedMedium() override { pmem_unmap(bytes().data(), bytes().size()); }

  void stream(std::byte* target, const std::byte* source, size_t size) override {
    pmem_memcpy(target, source, size, PMEM_F_MEM_NONTEMPORAL | PMEM_F_MEM_NODRAIN);
  }

  void flush(const void* start, size_t size) override {
    if (kind() == MediumKind::kDisk) {
      if (pmem_msync(start, size) == 0) return;
      const int reason = errno;
      // Linux now takes the pages for clean, and a second try would succeed without writing them.
      make_dirty(reinterpret_cast<uintptr_t>(start), size);
      throw Error::system("cannot write back the pool", path_, reason).worth_telling();
    } else if (persistent()) {
      pmem_flush(start, size);
    }
  }

  void fence() override { pmem_drain(); }

  bool reserve(std::span<std::byte> page) override {
    if (kind() == MediumKind::kDevdax) return true;
    const off_t offset = page.data() - bytes().data();
    // A huge page is cheaper to get than 512 small ones, and every later job maps it for nothing. Collapsing works
    // even where tmpfs is not mounted for huge pages, given one small page to start from. It is only advice.
    if (kind() == MediumKind::kTmpfs && posix_fallocate(file_, offset, kPage) == 0) {
      madvise(page.data(), page.size(), MADV_COLLAPSE);
    }
    int failure = EINTR;
    while (failure == EINTR) failure = posix_fallocate(file_, offset, static_cast<off_t>(page.size()));
    return failure == 0;
  }

  void release(std::span<std::byte> range) override {
    if (kind() == MediumKind::kTmpfs) madvise(range.data(), range.size(), MADV_REMOVE);
  }

  void fault_in(std::span<std::byte> range) override {
    if (kind() == MediumKind::kDisk) return;  // That would read the pages, and have them written back.
    // On tmpfs a read fault maps pages writable too, and maps many at a time.
    madvise(range.data(), range.size(), kind() == MediumKind::kTmpfs ? MADV_POPULATE_READ : MADV_POPULATE_WRITE);
  }

  void expect_stores(std::span<std::byte> range) override {
    if (kind() != MediumKind::kDisk || range.empty()) return;
    // A fault reads a page that is not cached, but a write that covers it does not.
    const uint64_t offset = range.data() - bytes().data();
    if (unsigned char cached = 0; mincore(range.data(), 1, &cached) == 0 && cached % 2 == 0 &&
                                  offset + range.size() <= resource_limit(RLIMIT_FSIZE)) {
      static std::array<std::byte, kHugePage> zeros;
      std::ignore = pwrite(file_, zeros.data(), std::min(range.size(), zeros.size()), static_cast<off_t>(offset));
    }
    madvise(range.data(), range.size(), MADV_POPULATE_WRITE);  // Each write-back protects the pages again.
  }

  // The flush that waits for these pages reports a failure.
  void write_behind(std::span<std::byte> range) override {
    if (kind() == MediumKind::kDisk && !range.empty())
      sync_file_range(file_, range.data() - bytes().data(), std::ssize(range), SYNC_FILE_RANGE_WRITE);
  }

 private:
  int file_;
  std::string path_;
};

}  // namespace

std::unique_ptr<Medium> Medium::map(const Descriptor& file, const std::string& path) {
  struct stat status{};
  struct statfs file_system{};
  if (fstat(file.get(), &status) != 0 || fstatfs(file.get(), &file_system) != 0) {
    throw Error::system("cannot examine", path);
  }
  size_t size = 0;
  int is_pmem = 0;
  auto* start = static_cast<std::byte*>(pmem_map_file(file.link().c_str(), 0, 0, 0, &size, &is_pmem));
  if (start == nullptr) {
    if (S_ISREG(status.st_mode)) throw Error::system("cannot map", path);
    throw Error(Cause::kBadFile, "{} is not a directory or a devdax device", quote(path));
  }
  const MediumKind kind = S_ISCHR(status.st_mode)             ? MediumKind::kDevdax
                          : is_pmem != 0                      ? MediumKind::kFsdax
                          : file_system.f_type == TMPFS_MAGIC ? MediumKind::kTmpfs
                                                              : MediumKind::kDisk;
  madvise(start, size, MADV_DONTDUMP);  // A core dump would allocate and copy the whole pool.
  return std::make_unique<MappedMedium>(std::span(start, size), kind, file.get(), path);
}

}  // namespace pmembb
