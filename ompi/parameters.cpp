#include "ompi/parameters.hpp"

#include <absl/strings/ascii.h>

#include <algorithm>

#include "base/error.hpp"

namespace pmembb::parameters {
namespace {

// In the order of the settings table.
std::vector<char*>& texts() {
  static auto& texts = *new std::vector<char*>(setting_table().size());  // Open MPI writes to it as it shuts down.
  return texts;
}

bool is_parameter(std::string_view name) {
  return std::ranges::any_of(setting_table(), [&](const Setting& setting) {
    return setting.scope != Setting::Scope::kHint && setting.parameter() == name;
  });
}

}  // namespace

void declare(const mca_base_component_t* component) {
  for (size_t index = 0; const Setting& setting : setting_table()) {
    char*& text = texts()[index++];
    if (setting.scope == Setting::Scope::kHint) continue;
    std::string initial = setting.show({});
    text = initial.data();  // Open MPI copies it.
    const std::string hint = setting.scope == Setting::Scope::kBoth ? " Also the hint " + setting.hint() + "." : "";
    const std::string help = fmt::format("{}. Accepts {}.{}", setting.help, setting.accepts, hint);
    const int variable =
        mca_base_component_var_register(component, setting.name, help.c_str(), MCA_BASE_VAR_TYPE_STRING, nullptr, 0,
                                        mca_base_var_flag_t{}, OPAL_INFO_LVL_1, MCA_BASE_VAR_SCOPE_READONLY, &text);
    if (variable < 0) text = nullptr;
  }
}

Settings read() {
  Settings settings;
  for (size_t index = 0; const Setting& setting : setting_table()) {
    const char* text = texts()[index++];
    if (text != nullptr) setting.assign(setting.parameter(), text, settings);
  }
  return settings;
}

std::vector<std::string> complaints() {
  std::vector<std::string> lines;
  for (const auto& [name, value] : open_mpi::parameters_set()) {
    const std::string lower = absl::AsciiStrToLower(name);
    if (!lower.starts_with("io_pmembb_") || is_parameter(name)) continue;
    const std::string remedy = is_parameter(lower) ? "; Open MPI needs it in small letters, as " + lower : "";
    lines.push_back(fmt::format("the parameter {} is unknown, and is ignored{}", quote(name), remedy));
  }
  return lines;
}

}  // namespace pmembb::parameters
