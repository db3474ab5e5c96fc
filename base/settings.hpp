#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace pmembb {

// The values are stored in pools.
enum class DrainMode : uint64_t { kSync = 0, kBackground = 1, kManual = 2, kKeep = 3 };
enum class Consistency { kStrict, kMpi };
enum class Flush { kNone, kStart, kWait };
enum class ReportFormat { kOff, kText, kJson };

inline constexpr uint64_t kSmallestPool = 1 << 20;

struct Settings {
  std::string path;   // Empty for the default pool.
  uint64_t size = 0;  // 0 for the default.
  DrainMode drain = DrainMode::kSync;
  Flush flush = Flush::kNone;
  uint64_t drain_rate = 0;  // 0 for no cap.
  uint32_t redundancy = 0;
  uint32_t redundancy_set = 8;
  Consistency consistency = Consistency::kStrict;
  bool cache = false;
  bool prefetch = false;
  bool enable = true;
  bool require_rdma = false;
  ReportFormat report = ReportFormat::kOff;
  std::string rules;  // As typed, and known to be sound. Empty for none.
};

// One row of the table that feeds the MCA parameters, the hints and the manual.
struct Setting {
  enum class Scope { kParameter, kBoth, kHint };

  const char* name;
  Scope scope;
  const char* accepts;
  const char* help;
  bool (*parse)(std::string_view text, Settings& settings);
  std::string (*show)(const Settings& settings);

  std::string parameter() const { return std::string("io_pmembb_") + name; }
  std::string hint() const { return std::string("pmembb_") + name; }

  // Throws an error that names `key`, which is the name as the user typed it, and what it accepts.
  void assign(std::string_view key, std::string_view text, Settings& settings) const;
};

std::span<const Setting> setting_table();
const Setting& setting_named(std::string_view name);

std::string_view name_of(DrainMode mode);

// Without surrounding blanks, or the quotes that a parameter file or a script may leave around a value.
std::string_view trimmed(std::string_view text);

}  // namespace pmembb
