#include "base/units.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/strip.h>
#include <fmt/format.h>

#include <array>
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

std::optional<uint64_t> parse_duration(std::string_view text) {
  const std::string lower = absl::AsciiStrToLower(absl::StripAsciiWhitespace({text.data(), text.size()}));
  double number = 0;
  const auto [rest, failure] = std::from_chars(lower.data(), lower.data() + lower.size(), number);
  if (failure != std::errc() || !(number >= 0)) return std::nullopt;

  absl::string_view unit = absl::StripAsciiWhitespace(rest);
  if (unit.empty()) return number == 0 ? std::optional<uint64_t>(0) : std::nullopt;
  if (unit.size() > 2) absl::ConsumeSuffix(&unit, "s");
  constexpr std::array<std::pair<absl::string_view, uint64_t>, 6> kUnits{
      {{"second", 1}, {"minute", 60}, {"hour", 3600}, {"hr", 3600}, {"day", 86400}, {"week", 604800}}};
  for (const auto& [name, seconds] : kUnits) {
    const double time = number * static_cast<double>(seconds * kSecond);
    if (absl::StartsWith(name, unit) && time < 0x1p62) return static_cast<uint64_t>(time);
  }
  return std::nullopt;
}

std::string format_bytes(uint64_t bytes) {
  if (bytes < kKiB) return fmt::format("{} B", bytes);
  double number = static_cast<double>(bytes) / kKiB;
  size_t prefix = 0;
  for (; number >= kKiB && prefix + 1 < kPrefixes.size(); ++prefix) number /= kKiB;
  return fmt::format("{:.4g} {}iB", number, kPrefixes[prefix]);
}

}  // namespace pmembb
