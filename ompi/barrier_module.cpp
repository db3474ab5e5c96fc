#include "ompi/barrier_module.hpp"

#include "fcoll/barrier.hpp"
#include "mpiio/errors.hpp"
#include "ompi/runtime.hpp"

namespace pmembb {
namespace {

// Follows Open MPI's module in one allocation. Open MPI frees that as it would its own kind, and keeps the module below
// for as long as this one.
struct BarrierState {
  mca_coll_base_module_barrier_fn_t below;
  mca_coll_base_module_t* module_below;
  bool spans_nodes;
};

// The module grew at its end in 5.0.10, so its size is the running library's.
size_t module_size() { return OBJ_CLASS(mca_coll_base_module_t)->cls_sizeof; }

BarrierState& state_of(mca_coll_base_module_t* module) {
  return *reinterpret_cast<BarrierState*>(reinterpret_cast<std::byte*>(module) + module_size());
}

int enable(mca_coll_base_module_t* module, MPI_Comm comm) {
  BarrierState& state = state_of(module);
  state.below = comm->c_coll->coll_barrier;
  state.module_below = comm->c_coll->coll_barrier_module;
  return state.below != nullptr ? OMPI_SUCCESS : OMPI_ERR_NOT_FOUND;
}

int barrier(MPI_Comm comm, mca_coll_base_module_t* module) {
  const BarrierState& state = state_of(module);
  if (Job* job = runtime::running_job; job != nullptr && state.spans_nodes && job->cluster().spans_nodes()) {
    return guarded([&] { barrier_between_nodes(*job, comm); });
  }
  runtime::end_bursts();
  return state.below(comm, state.module_below);
}

}  // namespace

mca_coll_base_module_t* offer_barrier(MPI_Comm comm, int* priority) {
  auto* module = static_cast<mca_coll_base_module_t*>(std::malloc(module_size() + sizeof(BarrierState)));
  if (module == nullptr) return nullptr;
  OBJ_CONSTRUCT(module, mca_coll_base_module_t);
  module->coll_module_enable = enable;
  module->coll_barrier = barrier;
  state_of(module).spans_nodes =
      !OMPI_COMM_IS_INTER(comm) && ompi_group_have_remote_peers(comm->c_local_group) && open_mpi::within_job(comm);
  *priority = 101;  // Above the offloading components, which go up to 100.
  return module;
}

}  // namespace pmembb
