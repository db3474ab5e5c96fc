#include "ompi/barrier_module.hpp"

#include "fcoll/barrier.hpp"
#include "mpiio/errors.hpp"
#include "ompi/runtime.hpp"

namespace pmembb {
namespace {

// Open MPI frees it as it would its own kind, and keeps the module below for as long as this one.
struct BarrierModule {
  mca_coll_base_module_t super;
  mca_coll_base_module_barrier_fn_t below;
  mca_coll_base_module_t* module_below;
  bool spans_nodes;
};

int enable(mca_coll_base_module_t* given, MPI_Comm comm) {
  auto& module = *reinterpret_cast<BarrierModule*>(given);
  module.below = comm->c_coll->coll_barrier;
  module.module_below = comm->c_coll->coll_barrier_module;
  return module.below != nullptr ? OMPI_SUCCESS : OMPI_ERR_NOT_FOUND;
}

int barrier(MPI_Comm comm, mca_coll_base_module_t* given) {
  const auto& module = *reinterpret_cast<BarrierModule*>(given);
  if (Job* job = runtime::running_job; job != nullptr && module.spans_nodes && job->cluster().spans_nodes()) {
    return guarded([&] { barrier_between_nodes(*job, comm); });
  }
  runtime::end_bursts();
  return module.below(comm, module.module_below);
}

}  // namespace

mca_coll_base_module_t* offer_barrier(MPI_Comm comm, int* priority) {
  auto* module = static_cast<BarrierModule*>(std::malloc(sizeof(BarrierModule)));
  if (module == nullptr) return nullptr;
  OBJ_CONSTRUCT(&module->super, mca_coll_base_module_t);
  module->super.coll_module_enable = enable;
  module->super.coll_barrier = barrier;
  module->spans_nodes =
      !OMPI_COMM_IS_INTER(comm) && ompi_group_have_remote_peers(comm->c_local_group) && open_mpi::within_job(comm);
  *priority = 101;  // Above the offloading components, which go up to 100.
  return &module->super;
}

}  // namespace pmembb
