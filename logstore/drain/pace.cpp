#include "logstore/drain/pace.hpp"

#include <bit>
#include <thread>

#include "logstore/drain/node_drain.hpp"

namespace pmembb {

uint64_t earliest_drain_behind(const BufferedFile& file, const FileLog& log) {
  return log.entry().closed_at == 0 || file.open_on_node() ? 0 : log.entry().closed_at + kWritersPause;
}

bool must_give_way(const FileLog& log) { return log.drain_wanted() || !log.pool().job_alive(log.pool().job()); }

bool await_rate(Pool& pool, uint64_t bytes, const std::function<std::optional<uint64_t>()>& rate) {
  constexpr uint64_t kLongestNap = kSecond / 50;
  Word& clock = pool.state().drain_clock;
  while (const std::optional<uint64_t> cap = rate()) {
    if (*cap == 0) return true;
    const uint64_t now = nanoseconds();
    const uint64_t allowed = clock;
    if (allowed > now) {
      std::this_thread::sleep_for(std::chrono::nanoseconds(std::min(allowed - now, kLongestNap)));
    } else if (clock.replace(allowed, std::max(allowed, now - kLongestNap) + bytes * kSecond / *cap)) {
      return true;
    }
  }
  return false;
}

uint64_t block_size_for(uint64_t rate) {
  return rate == 0 || rate / 8 >= kDefaultBlockSize ? 0 : std::max(std::bit_floor(rate / 8), kPage);
}

bool is_pressing(const FileLog& log) { return write_behind_backlog(log) >= log.pool().geometry().size / 4; }

}  // namespace pmembb
