#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/settings.hpp"
#include "fcoll/drain_plan.hpp"

namespace pmembb {

// The settings in force for one handle: the job's, changed by hints.
class Hints {
 public:
  using Entries = std::vector<std::pair<std::string, std::string>>;

  // What MPI_File_get_info reports beside the settings.
  static constexpr const char* kFileName = "filename";
  static constexpr const char* kMedium = "pmembb_medium";
  static constexpr const char* kTransport = "pmembb_transport";
  static constexpr const char* kPendingBytes = "pmembb_pending_bytes";
  static constexpr const char* kProtectedBytes = "pmembb_protected_bytes";
  static constexpr const char* kStatus = "pmembb_status";
  static constexpr const char* kFlush = "pmembb_flush";

  // `speaks` says whether this rank prints the warnings.
  Hints(Settings settings, bool speaks) : settings_(std::move(settings)), speaks_(speaks) {}

  // Every key that pmembb knows.
  static std::vector<std::string> keys();

  // Throws for a bad value of ours. Other keys and values are never errors. Commands are checked, but not kept.
  void apply(const std::string& key, const std::string& value);
  void apply(const Entries& entries);
  void warn_if_unknown(const std::string& key) const;

  const Settings& settings() const { return settings_; }
  const DrainHints& drain_hints() const { return drain_hints_; }
  mode_t file_permissions() const { return file_permissions_; }

  // Equal on ranks that agree in all that they must.
  uint64_t digest() const;
  std::map<std::string, std::string> in_force() const;

 private:
  void apply_standard(const std::string& key, std::string_view value);

  Settings settings_;
  bool speaks_;
  DrainHints drain_hints_;
  mode_t file_permissions_ = 0666;
  std::map<std::string, std::string> standard_;  // Those accepted.
};

}  // namespace pmembb
