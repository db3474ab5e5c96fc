#include "ompi/open_mpi.hpp"

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <algorithm>
#include <mutex>

namespace pmembb::open_mpi {
namespace {

template <typename Item, typename Visit>
void for_each(opal_list_t* list, Visit&& visit) {
  for (auto* item = opal_list_get_first(list); item != opal_list_get_end(list);) {
    visit(*reinterpret_cast<Item*>(std::exchange(item, const_cast<opal_list_item_t*>(item->opal_list_next))));
  }
}

std::vector<std::string> names_in(const char* selection) {
  return absl::StrSplit(selection == nullptr ? "" : selection, absl::ByAnyChar(", "), absl::SkipEmpty());
}

}  // namespace

std::string running_version() {
  std::string text(MPI_MAX_LIBRARY_VERSION_STRING, '\0');
  int length = 0;
  PMPI_Get_library_version(text.data(), &length);
  return text.substr(0, std::min<size_t>(text.find(','), length));
}

std::string series_mismatch() {
  const std::string running = running_version();
  const std::string built_for = fmt::format("Open MPI v{}.{}.", OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION);
  if (running.starts_with(built_for)) return "";
  return fmt::format("this build is for {}x and cannot run in {}; rebuild it with that Open MPI's mpicc", built_for,
                     running);
}

bool named() {
  static const bool named = [] {
    if (mca_base_framework_register(&ompi_io_base_framework, MCA_BASE_REGISTER_DEFAULT) != OPAL_SUCCESS) return false;
    const std::vector<std::string> names = names_in(ompi_io_base_framework.framework_selection);
    return std::ranges::find(names, "pmembb") != names.end() && !names[0].starts_with('^');
  }();
  return named;
}

void allow_software_windows(int thread_level) {
  // Open MPI 5 has such windows by default, and pt2pt refuses threads.
  if (OMPI_MAJOR_VERSION >= 5 || thread_level == MPI_THREAD_MULTIPLE) return;
  // Registering the framework would act on the selection, so borrow just its variable.
  static char* selection = nullptr;
  const int variable =
      mca_base_var_register("ompi", "osc", nullptr, nullptr, "", MCA_BASE_VAR_TYPE_STRING, nullptr, 0,
                            MCA_BASE_VAR_FLAG_SETTABLE, OPAL_INFO_LVL_2, MCA_BASE_VAR_SCOPE_ALL_EQ, &selection);
  mca_base_var_source_t source = MCA_BASE_VAR_SOURCE_DEFAULT;
  const char* file = nullptr;
  if (variable < 0 || mca_base_var_get_value(variable, nullptr, &source, &file) != OPAL_SUCCESS) return;
  if (source == MCA_BASE_VAR_SOURCE_FILE && std::string_view(file).ends_with("/openmpi-mca-params.conf") &&
      selection != nullptr && selection[0] == '^') {
    std::vector<std::string> excluded = names_in(selection + 1);
    std::erase(excluded, "pt2pt");
    setenv("OMPI_MCA_osc", excluded.empty() ? "" : fmt::format("^{}", absl::StrJoin(excluded, ",")).c_str(), 0);
  }
  mca_base_var_deregister(variable);
}

void start_without_components() {
  setenv("OMPI_MCA_io", "^pmembb", 1);
#if OMPI_MAJOR_VERSION < 5
  opal_init_util(nullptr, nullptr);
  allow_software_windows(MPI_THREAD_SINGLE);
#endif
  PMPI_Init(nullptr, nullptr);
}

void load_stock_components() {
  static std::once_flag once;
  std::call_once(once, [] {
    opal_list_t* components = &ompi_io_base_framework.framework_components;
    std::vector<const mca_base_component_t*> known;
    for_each<mca_base_component_list_item_t>(components, [&](auto& item) { known.push_back(item.cli_component); });
    mca_base_component_find(nullptr, &ompi_io_base_framework, true, true);
    for_each<mca_base_component_list_item_t>(components, [&](auto& item) {
      const mca_base_component_t* component = item.cli_component;
      if (std::ranges::find(known, component) != known.end()) return;
      const auto succeeds = [](auto step) { return step == nullptr || step() == OMPI_SUCCESS; };
      const auto* io = reinterpret_cast<const mca_io_base_component_2_0_0_t*>(component);
      if (!succeeds(component->mca_register_component_params) || !succeeds(component->mca_open_component) ||
          io->io_init_query(false, opal_using_threads()) != OMPI_SUCCESS) {
        opal_list_remove_item(components, &item.super);
      }
    });
  });
}

std::vector<std::pair<std::string, std::string>> entries_of(opal_info_t* info) {
  std::vector<std::pair<std::string, std::string>> entries;
  for_each<opal_info_entry_t>(&info->super, [&](const opal_info_entry_t& entry) {
#if OMPI_MAJOR_VERSION < 5
    entries.emplace_back(entry.ie_key, entry.ie_value);
#else
    entries.emplace_back(entry.ie_key->string, entry.ie_value->string);
#endif
  });
  return entries;
}

void InfoNotes::hide() {
  if (OMPI_MAJOR_VERSION >= 5 || last_visible_ != nullptr) return;
  opal_list_item_t* end = opal_list_get_end(&info_->super);
  last_visible_ = opal_list_get_last(&info_->super);
  anchor_.opal_list_next = end;
  end->opal_list_prev = &anchor_;
}

void InfoNotes::reveal() {
  if (last_visible_ == nullptr) return;
  last_visible_->opal_list_next = anchor_.opal_list_next;
  anchor_.opal_list_next->opal_list_prev = std::exchange(last_visible_, nullptr);
}

std::vector<std::string> InfoNotes::take() {
  reveal();
  std::vector<std::string> keys;
  for_each<opal_info_entry_t>(&info_->super, [&](const opal_info_entry_t& entry) {
#if OMPI_MAJOR_VERSION < 5
    const std::string_view key = entry.ie_key;
    if (!key.starts_with(OPAL_INFO_SAVE_PREFIX)) return;
    keys.emplace_back(key.substr(strlen(OPAL_INFO_SAVE_PREFIX)));
    opal_info_delete(info_, entry.ie_key);
#else
    if (!entry.ie_internal) return;
    keys.emplace_back(entry.ie_key->string);
    opal_info_delete(info_, keys.back().c_str());
#endif
  });
  return keys;
}

int world_rank(MPI_Comm comm, int peer) {
  const opal_process_name_t name = ompi_group_get_proc_name(comm->c_remote_group, peer);
  return name.jobid == ompi_proc_local()->super.proc_name.jobid ? static_cast<int>(name.vpid) : -1;
}

bool within_job(MPI_Comm comm) {
  for (int rank = 0; rank < ompi_comm_size(comm); ++rank) {
    if (world_rank(comm, rank) < 0) return false;
  }
  return true;
}

}  // namespace pmembb::open_mpi
