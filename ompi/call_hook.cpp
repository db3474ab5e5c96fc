#include "ompi/call_hook.hpp"

#include <dlfcn.h>
#include <mpi.h>

#include <algorithm>
#include <array>
#include <span>
#include <string>
#include <utility>

#include "base/imports.hpp"

namespace pmembb::call_hook {
namespace {

void (*run_before)() = nullptr;

template <auto kCall>
struct Preceded;
template <typename... Arguments, int (*kCall)(Arguments...)>
struct Preceded<kCall> {
  static int call(Arguments... arguments) {
    run_before();
    return kCall(arguments...);
  }
};

// The coll component gets every other barrier, and can do more with it.
int barrier(MPI_Comm comm) {
  if (int size = 0; comm != MPI_COMM_NULL && PMPI_Comm_size(comm, &size) == MPI_SUCCESS && size == 1) run_before();
  return PMPI_Barrier(comm);
}

struct Hook {
  std::string_view name;  // After "MPI_".
  void* replacement;
};

#define HOOK(name) \
  Hook { #name, reinterpret_cast<void*>(&Preceded<PMPI_##name>::call) }

std::span<const Hook> hooks(bool between_nodes) {
  constexpr size_t kOnOneNode = 2;
  // clang-format off
  static const std::array all{
      Hook{"Barrier", reinterpret_cast<void*>(&barrier)}, HOOK(Abort),
      HOOK(Put), HOOK(Rput), HOOK(Accumulate), HOOK(Raccumulate), HOOK(Get_accumulate), HOOK(Rget_accumulate),
      HOOK(Fetch_and_op), HOOK(Compare_and_swap), HOOK(Win_fence), HOOK(Win_post), HOOK(Win_complete), HOOK(Win_sync),
      HOOK(Win_unlock), HOOK(Win_unlock_all), HOOK(Win_flush), HOOK(Win_flush_all),
      HOOK(Allgather), HOOK(Allgatherv), HOOK(Allreduce), HOOK(Alltoall), HOOK(Alltoallv), HOOK(Alltoallw),
      HOOK(Bcast), HOOK(Exscan), HOOK(Gather), HOOK(Gatherv), HOOK(Reduce), HOOK(Reduce_scatter),
      HOOK(Reduce_scatter_block), HOOK(Scan), HOOK(Scatter), HOOK(Scatterv),
      HOOK(Iallgather), HOOK(Iallgatherv), HOOK(Iallreduce), HOOK(Ialltoall), HOOK(Ialltoallv), HOOK(Ialltoallw),
      HOOK(Ibarrier), HOOK(Ibcast), HOOK(Iexscan), HOOK(Igather), HOOK(Igatherv), HOOK(Ireduce), HOOK(Ireduce_scatter),
      HOOK(Ireduce_scatter_block), HOOK(Iscan), HOOK(Iscatter), HOOK(Iscatterv), HOOK(Start), HOOK(Startall)};
  // clang-format on
  return std::span(all).first(between_nodes ? all.size() : kOnOneNode);
}

// A profiling library that defines the MPI_ name calls the PMPI_ one, and is hooked there.
bool is_profiled(const char* symbol) {
  return dlsym(RTLD_DEFAULT, symbol) != dlsym(RTLD_DEFAULT, std::string("P").append(symbol).c_str());
}

}  // namespace

void install(void (*before)(), bool between_nodes) {
  static uint64_t loads_seen = 0;
  if (const uint64_t loads = library_loads(); std::exchange(loads_seen, loads) == loads) return;
  run_before = before;
  for (const Import& import : imports_of_other_objects({"MPI_", "PMPI_"})) {
    const std::string_view symbol = import.symbol;
    const std::span<const Hook> wanted = hooks(between_nodes);
    const auto hook = std::ranges::find(wanted, symbol.substr(symbol.find('_') + 1), &Hook::name);
    if (hook != wanted.end() && (symbol[0] == 'P' || !is_profiled(import.symbol))) import.redirect(hook->replacement);
  }
}

}  // namespace pmembb::call_hook
