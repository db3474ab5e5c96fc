// Preloaded by `nodes --skew`: makes clock_gettime show the clocks of a badly synchronised node.
//
// SKEWED_CLOCK holds four integers: the real-time and the monotonic clock, in seconds, when the drift began; the offset
// of the time of day in milliseconds; and the drift in parts per million. A skewed reading depends only on these and on
// the true reading, so all processes of a node agree, and their monotonic clock never goes back.
#include <dlfcn.h>

#include <cstdint>
#include <cstdlib>
#include <ctime>
#include <initializer_list>

namespace {

constexpr std::int64_t kSecond = 1'000'000'000;
constexpr std::int64_t kMillion = 1'000'000;

struct Skew {
  std::int64_t realtime_start = 0;
  std::int64_t monotonic_start = 0;
  std::int64_t offset_milliseconds = 0;
  std::int64_t drift_ppm = 0;
};

Skew skew_from_environment() {
  Skew skew;
  char* text = std::getenv("SKEWED_CLOCK");
  if (text == nullptr) return skew;
  for (auto* field : {&skew.realtime_start, &skew.monotonic_start, &skew.offset_milliseconds, &skew.drift_ppm}) {
    *field = std::strtoll(text, &text, 10);
  }
  return skew;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] int clock_gettime(clockid_t clock, timespec* time) noexcept {
  static const auto true_clock = reinterpret_cast<decltype(&clock_gettime)>(dlsym(RTLD_NEXT, "clock_gettime"));
  static const Skew skew = skew_from_environment();
  const int result = true_clock(clock, time);
  const bool realtime = clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE;
  const bool monotonic = clock == CLOCK_MONOTONIC || clock == CLOCK_MONOTONIC_COARSE || clock == CLOCK_MONOTONIC_RAW;
  if (result != 0 || (!realtime && !monotonic)) return result;

  std::int64_t now = time->tv_sec * kSecond + time->tv_nsec;
  now += (now - (realtime ? skew.realtime_start : skew.monotonic_start) * kSecond) * skew.drift_ppm / kMillion;
  if (realtime) now += skew.offset_milliseconds * kMillion;
  *time = {.tv_sec = now / kSecond, .tv_nsec = now % kSecond};
  return 0;
}
