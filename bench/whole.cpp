#include "bench/whole.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <span>
#include <stdexcept>
#include <thread>

namespace pmembb::bench {
namespace {

constexpr int64_t kSampleSize = 4096;
constexpr int64_t kSampleDistance = 1 << 20;

// No word of the data is zero, but by a chance that would only end in the timeout.
bool is_filled(int file, int64_t offset) {
  alignas(kSampleSize) std::array<uint64_t, kSampleSize / sizeof(uint64_t)> words{};
  const ssize_t size = pread(file, words.data(), sizeof words, offset);
  return size > 0 && std::ranges::count(std::span(words).first(size / sizeof(uint64_t)), 0) == 0;
}

}  // namespace

void await_whole(const Layout& layout, int ranks) {
  using namespace std::chrono_literals;
  const auto deadline = std::chrono::steady_clock::now() + 1min;
  for (const Share& share : layout.shares) {
    const int file = open(share.path.c_str(), O_RDONLY | O_DIRECT);
    if (file < 0) throw std::runtime_error(share.path + ": cannot open it with O_DIRECT");
    const int64_t lookers = share.exclusive ? 1 : ranks;
    for (int64_t start = layout.rank % lookers * kSampleDistance; start < share.end;
         start += lookers * kSampleDistance) {
      const int64_t last_page = (std::min(start + kSampleDistance, share.end) - 1) / kSampleSize * kSampleSize;
      for (; last_page >= share.begin && !is_filled(file, last_page); std::this_thread::sleep_for(10ms)) {
        if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error(share.path + ": it stays incomplete");
      }
    }
    close(file);
  }
}

}  // namespace pmembb::bench
