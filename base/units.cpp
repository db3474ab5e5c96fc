#include "base/units.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>
#include <fmt/format.h>

#include <charconv>
#include <cmath>

namespace pmembb {
namespace {
constexpr std::string_view kPrefixes = "KMGTP";
}

std::optional<uint64_t> parse_bytes(std::string_view text) {
  const std::string upper = absl::AsciiStrToUpper(absl::StripAsciiWhitespace({text.data(), text.size()}));
  double number = 0;
  const auto [rest, failure] = std::from_chars(upper.data(), upper.data() + upper.size(), number);
  if (failure != std::errc()) return std::nullopt;

  absl::string_view unit = absl::StripAsciiWhitespace(rest);
  if (const size_t prefix = unit.empty() ? std::string_view::npos : kPrefixes.find(unit[0]);
      prefix != std::string_view::npos) {
    number = std::ldexp(number, 10 * static_cast<int>(prefix + 1));
    unit.remove_prefix(1);
    absl::ConsumePrefix(&unit, "I");
  } else if (number != std::floor(number)) {
    return std::nullopt;
  }
  const bool in_range = number >= 0 && number < 0x1p62;
  if (!in_range || !(unit.empty() || unit == "B" || unit == "BYTES")) return std::nullopt;
  return static_cast<uint64_t>(number);
}

std::string format_bytes(uint64_t bytes) {
  if (bytes < kKiB) return fmt::format("{} B", bytes);
  double number = static_cast<double>(bytes) / kKiB;
  size_t prefix = 0;
  for (; number >= kKiB && prefix + 1 < kPrefixes.size(); ++prefix) number /= kKiB;
  return fmt::format("{:.4g} {}iB", number, kPrefixes[prefix]);
}

}  // namespace pmembb
