#include "logstore/file/file_mapping.hpp"

#include <sys/mman.h>
#include <sys/resource.h>

#include <cstring>

#include "base/bus_errors.hpp"
#include "base/host.hpp"
#include "logstore/pool/prefetch.hpp"

namespace pmembb {
namespace {

// Mapped pages count as the process's resident memory, so this much at most is mapped.
constexpr uint64_t kMappedWindow = kGiB;
constexpr uint64_t kMappedBlock = 64 * kKiB;
// So many reads in a row pay for moving the window.
constexpr uint64_t kReadsBeforeMapping = 64;

// Nanoseconds. A read through the mapping saves at least the first. Any other read earns the second, so that reads
// which gain nothing from the mapping lose only a few per cent to trying it.
constexpr int64_t kSystemCall = 300;
constexpr int64_t kAllowance = 20;
constexpr int64_t kShortestFault = 800;
constexpr int64_t kMostDebt = 50'000;
constexpr int64_t kMostSavings = 10'000'000;

}  // namespace

bool FileMapping::read_small(const Extent& extent, std::byte* target) {
  if (!window_.covers(extent) && !move_window(extent)) return false;
  reads_in_next_window_ = 0;
  Block& block = blocks_[(extent.end - 1 - window_.first) / kMappedBlock];
  const bool served = block == Block::kMapped ? copy(extent, target) : read_new_block(block, extent, target);
  savings_ =
      std::min(savings_ + (served ? kSystemCall + static_cast<int64_t>(extent.size() / 16) : kAllowance), kMostSavings);
  return served;
}

bool FileMapping::move_window(const Extent& extent) {
  const FileOffset first = round_down(extent.first, kMappedWindow);
  if (std::exchange(next_window_, first) != first) reads_in_next_window_ = 0;
  savings_ += kAllowance;
  if (++reads_in_next_window_ < kReadsBeforeMapping || savings_ < -kMostDebt) return false;
  reads_in_next_window_ = 0;
  unmap();
  // Under a limit on its address space, the program may need all of that.
  void* start = resource_limit(RLIMIT_AS) == RLIM_INFINITY && BusErrorGuard::works()
                    ? mmap(nullptr, kMappedWindow, PROT_READ, MAP_SHARED, file_.descriptor().get(), first)
                    : MAP_FAILED;
  if (start == MAP_FAILED) return false;
  start_ = static_cast<std::byte*>(start);
  window_ = {first, first + kMappedWindow};
  blocks_.assign(kMappedWindow / kMappedBlock, Block::kUnread);
  return window_.covers(extent);
}

// A block's first read is left to the system call, which reads ahead better, and may be its only one. Where the page
// cache has huge pages, one fault maps many blocks, and is worth it at once.
bool FileMapping::read_new_block(Block& block, const Extent& extent, std::byte* target) {
  constexpr uint64_t kFaultsBetweenProbes = 16;
  if (savings_ < -kMostDebt) return false;
  if (std::exchange(block, Block::kReadOnce) == Block::kUnread && !huge_pages_) return false;
  block = Block::kMapped;
  const FileOffset huge_page = round_down(extent.end - 1, kHugePage);
  if (faults_at(extent.end - 1) && extent.end - huge_page > kMappedBlock &&
      (huge_pages_ || faults_++ % kFaultsBetweenProbes == 0)) {
    huge_pages_ = !faults_at(huge_page);
    if (huge_pages_) {
      std::fill_n(&blocks_[huge_page % kMappedWindow / kMappedBlock], kHugePage / kMappedBlock, Block::kMapped);
    }
  }
  return copy(extent, target);
}

bool FileMapping::faults_at(FileOffset offset) {
  std::byte byte{};
  const uint64_t start = nanoseconds();
  copy({offset, offset + 1}, &byte);
  // A longer wait was for the disk or the scheduler, which would have held up any read.
  const int64_t time = std::min<int64_t>(nanoseconds() - start, kMostDebt);
  if (time < kShortestFault) return false;
  savings_ -= time * 4 / 3;  // The pages must be unmapped too.
  return true;
}

// Past the end of a file, the rest of its last page reads as zeros. So only a byte that is not zero, at the end of the
// extent or after it, shows that the file still has all of it.
bool FileMapping::copy(const Extent& extent, std::byte* target) {
  constexpr uint64_t kLongestSearch = 256;
  if (start_ == nullptr || !BusErrorGuard::works()) return false;
  const std::byte* source = start_ + (extent.first - window_.first);
  const std::span tail(source + extent.size() - 1,
                       std::min(kLongestSearch, round_up(extent.end, kPage) - extent.end + 1));
  const BusErrorGuard guard({start_, kMappedWindow});
  // A short read must leave the rest of the target as it is, so the evidence is needed before the copy too.
  prefetch<false>(source, std::min(extent.size(), kPage));
  const auto evidence = std::ranges::find_if(tail, [](std::byte byte) { return byte != std::byte{0}; });
  bool whole = evidence != tail.end();
  if (whole) {
    if (extent.size() < kPage) prefetch<false>(source + std::max(extent.size(), 2 * kKiB), extent.size());
    std::memcpy(target, source, extent.size());
    std::atomic_thread_fence(std::memory_order_acquire);  // The copy comes before the second look.
    whole = static_cast<const volatile std::byte&>(*evidence) != std::byte{0};
  }
  if (!guard.tripped()) return whole;
  unmap();
  savings_ = -2 * kMostDebt;
  return false;
}

void FileMapping::unmap() {
  if (start_ != nullptr) munmap(std::exchange(start_, nullptr), kMappedWindow);
  window_ = {0, 0};
}

}  // namespace pmembb
