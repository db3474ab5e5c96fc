// What Open MPI loads: the io component, a hook that starts pmembb at the end of MPI_Init, and a coll component that
// gets the barriers. All three are in one library, since they share its state; the files named after the
// other two only depend on it.

#include "mpiio/errors.hpp"
#include "mpiio/open.hpp"
#include "ompi/barrier_module.hpp"
#include "ompi/module.hpp"
#include "ompi/parameters.hpp"
#include "ompi/runtime.hpp"

extern "C" {
extern __attribute__((visibility("default"))) const mca_io_base_component_2_0_0_t mca_io_pmembb_component;
extern __attribute__((visibility("default"))) const ompi_hook_base_component_1_0_0_t mca_hook_pmembb_component;
extern __attribute__((visibility("default"))) const mca_coll_base_component_t mca_coll_pmembb_component;
}

namespace pmembb {
namespace {

bool wanted() {
  static const bool wanted = [] {
    if (!open_mpi::named()) return false;
    const std::string mismatch = open_mpi::build_mismatch();
    const char* rank = getenv("OMPI_COMM_WORLD_RANK");
    if (!mismatch.empty() && (rank == nullptr || std::string_view(rank) == "0")) warn(mismatch);
    return mismatch.empty();
  }();
  return wanted;
}

int read_counter(const mca_base_pvar_t* variable, void* value, void* /*object*/) {
  return guarded([&] {
    *static_cast<unsigned long long*>(value) = runtime::total(Counter{reinterpret_cast<uintptr_t>(variable->ctx)});
  });
}

int register_variables() {
  if (!open_mpi::build_mismatch().empty()) return OMPI_SUCCESS;
  const mca_base_component_t* component = &mca_io_pmembb_component.io_version;
  parameters::declare(component);
  for (size_t counter = 0; counter < kCounterCount; ++counter) {
    mca_base_component_pvar_register(
        component, kCounterNames[counter].name, kCounterNames[counter].help, OPAL_INFO_LVL_4,
        MCA_BASE_PVAR_CLASS_COUNTER, MCA_BASE_VAR_TYPE_UNSIGNED_LONG_LONG, nullptr, MCA_BASE_VAR_BIND_NO_OBJECT,
        static_cast<mca_base_pvar_flag_t>(MCA_BASE_PVAR_FLAG_READONLY | MCA_BASE_PVAR_FLAG_CONTINUOUS), read_counter,
        nullptr, nullptr, reinterpret_cast<void*>(counter));
  }
  return OMPI_SUCCESS;
}

int accept_if_wanted(bool /*progress_threads*/, bool /*mpi_threads*/) {
  return wanted() ? OMPI_SUCCESS : OMPI_ERR_NOT_AVAILABLE;
}

int offer_to_delete(const char* /*name*/, opal_info_t* /*info*/, mca_io_base_delete_t** /*data*/, bool* usable,
                    int* priority) {
  *usable = true;
  *priority = 100;
  return OMPI_SUCCESS;
}

int delete_file(const char* name, opal_info_t* /*info*/, mca_io_base_delete_t* /*data*/) {
  return guarded([&] {
    const Bursts::Inside inside;
    const std::string path = path_of(name);
    if (Job* job = runtime::job()) return remove_file(*job, path);
    if (unlink(path.c_str()) != 0) throw Error::system("cannot delete", path);
  });
}

}  // namespace
}  // namespace pmembb

#define PMEMBB_NAME_AND_VERSION                                                        \
  .mca_component_name = "pmembb", .mca_component_major_version = PMEMBB_VERSION_MAJOR, \
  .mca_component_minor_version = PMEMBB_VERSION_MINOR, .mca_component_release_version = PMEMBB_VERSION_PATCH

const mca_io_base_component_2_0_0_t mca_io_pmembb_component{
    .io_version = {MCA_IO_BASE_VERSION_2_0_0, PMEMBB_NAME_AND_VERSION,
                   .mca_register_component_params = pmembb::register_variables},
    .io_init_query = pmembb::accept_if_wanted,
    .io_file_query = pmembb::query_file,
    .io_file_unquery = [](auto...) -> int { return OMPI_SUCCESS; },
    .io_delete_query = pmembb::offer_to_delete,
    .io_delete_unquery = [](auto...) -> int { return OMPI_SUCCESS; },
    .io_delete_select = pmembb::delete_file,
    // As in both stock components.
    .io_register_datarep = [](auto...) -> int { return MPI_ERR_UNSUPPORTED_OPERATION; },
};

const ompi_hook_base_component_1_0_0_t mca_hook_pmembb_component{
    .hookm_version = {OMPI_HOOK_BASE_VERSION_1_0_0, PMEMBB_NAME_AND_VERSION},
    .hookm_mpi_init_top_post_opal =
        [](int, char**, int thread_level, int*) {
          if (pmembb::wanted()) pmembb::open_mpi::allow_software_windows(thread_level);
        },
    .hookm_mpi_init_bottom =
        [](auto...) {
          if (!pmembb::wanted()) return;
          pmembb::register_variables();  // Open MPI would only do so at the first open.
          pmembb::guarded(pmembb::runtime::start);
        },
};

const mca_coll_base_component_t mca_coll_pmembb_component{
    .collm_version = {PMEMBB_COLL_VERSION, PMEMBB_NAME_AND_VERSION},
    .collm_init_query = pmembb::accept_if_wanted,
    .collm_comm_query = pmembb::offer_barrier,
};
