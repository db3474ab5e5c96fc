#pragma once

#include <cstdint>
#include <ctime>
#include <optional>
#include <string>
#include <string_view>

namespace pmembb {

inline constexpr uint64_t kKiB = 1024;
inline constexpr uint64_t kMiB = 1024 * kKiB;
inline constexpr uint64_t kGiB = 1024 * kMiB;
inline constexpr uint64_t kSecond = 1'000'000'000;  // Times are in nanoseconds.

constexpr uint64_t divide_up(uint64_t value, uint64_t unit) { return (value + unit - 1) / unit; }
constexpr uint64_t round_up(uint64_t value, uint64_t unit) { return divide_up(value, unit) * unit; }
constexpr uint64_t round_down(uint64_t value, uint64_t unit) { return value / unit * unit; }

inline uint64_t nanoseconds(clockid_t clock = CLOCK_MONOTONIC) {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

// Reads "4096", "256M", " 2 g " or "1.5GiB". Every prefix is binary.
std::optional<uint64_t> parse_bytes(std::string_view text);

// Reads "90s", "30 min", "12h", "1.5 days" or "2w". A number other than 0 needs its unit.
std::optional<uint64_t> parse_duration(std::string_view text);

// "1.5 GiB", rounded for people.
std::string format_bytes(uint64_t bytes);

}  // namespace pmembb
