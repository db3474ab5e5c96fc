#include "ompi/open_mpi.hpp"

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <algorithm>
#include <mutex>

// Until 5.0.4, Open MPI 5 kept no notes of unknown keys in an info.
#define PMEMBB_IS_EARLY_5(release) (OMPI_MAJOR_VERSION == 5 && (release) < 4)

namespace pmembb::open_mpi {
namespace {

template <typename Item, typename Visit>
void for_each(opal_list_t* list, Visit&& visit) {
  for (auto* item = opal_list_get_first(list); item != opal_list_get_end(list);) {
    visit(*reinterpret_cast<Item*>(std::exchange(item, const_cast<opal_list_item_t*>(item->opal_list_next))));
  }
}

std::vector<std::string> names_in(const std::string& selection) {
  return absl::StrSplit(selection, absl::ByAnyChar(", "), absl::SkipEmpty());
}

// Which components of a framework are selected, and by which file if by any.
struct Selection {
  std::string text;
  std::string file;
};

// Registering the framework would act on the selection, and Open MPI cannot do that twice for one with a typo. So this
// borrows just its variable.
Selection selection_of(const char* framework) {
  int variable = mca_base_var_find("ompi", framework, nullptr, nullptr);
  const bool borrowed = variable < 0;
  static char* storage = nullptr;
  if (borrowed) {
    variable = mca_base_var_register("ompi", framework, nullptr, nullptr, "", MCA_BASE_VAR_TYPE_STRING, nullptr, 0,
                                     MCA_BASE_VAR_FLAG_SETTABLE, OPAL_INFO_LVL_2, MCA_BASE_VAR_SCOPE_ALL_EQ, &storage);
  }
  char** text = nullptr;
  mca_base_var_source_t source = MCA_BASE_VAR_SOURCE_DEFAULT;
  const char* file = nullptr;
  if (variable < 0 || mca_base_var_get_value(variable, &text, &source, &file) != OPAL_SUCCESS) return {};
  Selection selection{*text != nullptr ? *text : "", source == MCA_BASE_VAR_SOURCE_FILE ? file : ""};
  if (borrowed) mca_base_var_deregister(variable);
  storage = nullptr;
  return selection;
}

// Whether the structures whose members pmembb uses are the size that it was compiled with. They change within a series,
// as a communicator did in 5.0.7, and with configure's options.
bool structures_match() {
  const std::pair<const opal_class_t*, size_t> sizes[] = {
      {OBJ_CLASS(ompi_communicator_t), sizeof(ompi_communicator_t)},
      {OBJ_CLASS(ompi_datatype_t), sizeof(ompi_datatype_t)},
      {OBJ_CLASS(ompi_group_t), sizeof(ompi_group_t)},
      {OBJ_CLASS(ompi_request_t), sizeof(ompi_request_t)},
      {OBJ_CLASS(opal_info_entry_t), sizeof(opal_info_entry_t)},
      {OBJ_CLASS(opal_infosubscriber_t), sizeof(opal_infosubscriber_t)},
  };
  return std::ranges::all_of(sizes, [](const auto& size) { return size.first->cls_sizeof == size.second; });
}

}  // namespace

std::string running_version() {
  std::string text(MPI_MAX_LIBRARY_VERSION_STRING, '\0');
  int length = 0;
  PMPI_Get_library_version(text.data(), &length);
  return text.substr(0, std::min<size_t>(text.find(','), length));
}

std::string build_mismatch() {
  const std::string running = running_version();
  const std::string series = fmt::format("Open MPI v{}.{}.", OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION);
  constexpr std::string_view kRemedy = "rebuild it with that Open MPI's mpicc";
  if (!running.starts_with(series))
    return fmt::format("this build is for {}x and cannot run in {}; {}", series, running, kRemedy);
  // The member that 5.0.4 added to an info's entries took the place of padding.
  const bool early = PMEMBB_IS_EARLY_5(std::strtol(running.c_str() + series.size(), nullptr, 10));
  if (structures_match() && early == PMEMBB_IS_EARLY_5(OMPI_RELEASE_VERSION)) return "";
  return fmt::format("this build is for {}{} and cannot run in this {}, whose structures differ; {}", series,
                     OMPI_RELEASE_VERSION, running, kRemedy);
}

bool named() {
  static const bool named = [] {
    const std::vector<std::string> names = names_in(selection_of("io").text);
    return std::ranges::find(names, "pmembb") != names.end() && !names[0].starts_with('^');
  }();
  return named;
}

std::map<std::string, std::string> parameters_set() {
  std::map<std::string, std::string> values;
  constexpr std::string_view kPrefix = "OMPI_MCA_";
  for (char** variable = environ; *variable != nullptr; ++variable) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(*variable, absl::MaxSplits('=', 1));
    if (parts.first.starts_with(kPrefix)) values.emplace(parts.first.substr(kPrefix.size()), parts.second);
  }
  char** files = nullptr;
  const int variable = mca_base_var_find("opal", "mca", "base", "param_files");
  if (variable < 0 || mca_base_var_get_value(variable, &files, nullptr, nullptr) != OPAL_SUCCESS || *files == nullptr)
    return values;
  for (const absl::string_view file : absl::StrSplit(*files, ',')) {  // The first file wins.
    opal_list_t found;
    OBJ_CONSTRUCT(&found, opal_list_t);
    mca_base_parse_paramfile(std::string(file).c_str(), &found);
    for_each<mca_base_var_file_value_t>(&found, [&](const auto& value) {
      values.emplace(value.mbvfv_var, value.mbvfv_value != nullptr ? value.mbvfv_value : "");
    });
    OPAL_LIST_DESTRUCT(&found);
  }
  return values;
}

std::map<std::string, std::string> parameters_before_start() {
  opal_init_util(nullptr, nullptr);  // If it fails, the environment's remain.
  return parameters_set();
}

namespace {

std::atomic<bool> has_sent_synchronously = false;

template <typename Item>
std::vector<Item*> items_of(opal_list_t& list) {
  std::vector<Item*> items;
  for (auto* item = opal_list_get_first(&list); item != opal_list_get_end(&list); item = opal_list_get_next(item)) {
    items.push_back(reinterpret_cast<Item*>(item));
  }
  return items;
}

// Whether collectives may be offloaded, or small messages take turns on several rails.
bool network_may_outrun_news() {
  const auto is_one_of = [](std::string_view name, std::initializer_list<std::string_view> names) {
    return std::ranges::find(names, name) != names.end();
  };
  const auto offloads = [&](const mca_base_component_list_item_t* item) {
    return is_one_of(item->cli_component->mca_component_name, {"hcoll", "ucc", "fca", "portals4"});
  };
  const auto is_rail = [&](const mca_btl_base_selected_module_t* btl) {
    return (btl->btl_module->btl_flags & MCA_BTL_FLAGS_SEND) != 0 &&
           !is_one_of(btl->btl_component->btl_version.mca_component_name, {"self", "vader", "sm", "smcuda"});
  };
  const bool uses_rails = std::string_view(mca_pml_base_selected_component.pmlm_version.mca_component_name) == "ob1";
  return std::ranges::any_of(items_of<mca_base_component_list_item_t>(ompi_coll_base_framework.framework_components),
                             offloads) ||
         (uses_rails && std::ranges::count_if(
                            items_of<mca_btl_base_selected_module_t>(mca_btl_base_modules_initialized), is_rail) > 1);
}

bool orders_unseen(int own_windows) {
  static const bool by_network = network_may_outrun_news();
  const int windows = ompi_mpi_windows.size - ompi_mpi_windows.number_free - 1;  // One is MPI_WIN_NULL.
  return by_network || windows > own_windows || has_sent_synchronously.load(std::memory_order_relaxed);
}

}  // namespace

void note_synchronous_send() { has_sent_synchronously.store(true, std::memory_order_relaxed); }

MpiLibrary library() {
  // From the settings themselves, since a component that is not in use has given up its variables.
  const auto interfaces = [] {
    std::map<std::string, std::string> values = parameters_set();
    const char* ucx = getenv("UCX_NET_DEVICES");
    const std::string devices = ucx != nullptr && std::string_view(ucx) != "all" ? ucx : "";
    return Interfaces{{values["btl_tcp_if_include"], devices, values["oob_tcp_if_include"]},
                      values["btl_tcp_if_exclude"] + "," + values["oob_tcp_if_exclude"],
                      devices.empty() ? values["btl_openib_if_include"] : devices};
  };
  return {[](MPI_Request request) -> bool { return REQUEST_COMPLETE(request); }, interfaces, orders_unseen};
}

void allow_software_windows(int thread_level) {
  // Open MPI 5 has such windows by default, and pt2pt refuses threads.
  if (OMPI_MAJOR_VERSION >= 5 || thread_level == MPI_THREAD_MULTIPLE) return;
  if (const auto [text, file] = selection_of("osc");
      file.ends_with("/openmpi-mca-params.conf") && text.starts_with('^')) {
    std::vector<std::string> excluded = names_in(text.substr(1));
    std::erase(excluded, "pt2pt");
    setenv("OMPI_MCA_osc", excluded.empty() ? "" : fmt::format("^{}", absl::StrJoin(excluded, ",")).c_str(), 0);
  }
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
  for_each<opal_info_entry_t>(&info_->super, [&]([[maybe_unused]] const opal_info_entry_t& entry) {
#if OMPI_MAJOR_VERSION < 5
    const std::string_view key = entry.ie_key;
    if (!key.starts_with(OPAL_INFO_SAVE_PREFIX)) return;
    keys.emplace_back(key.substr(strlen(OPAL_INFO_SAVE_PREFIX)));
    opal_info_delete(info_, entry.ie_key);
#elif !PMEMBB_IS_EARLY_5(OMPI_RELEASE_VERSION)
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
