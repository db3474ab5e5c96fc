#include "tools/launched.hpp"

#include "ompi/open_mpi.hpp"

namespace pmembb {

bool is_under_mpiexec() { return getenv("OMPI_COMM_WORLD_SIZE") != nullptr || getenv("PMIX_RANK") != nullptr; }

bool is_first_on_node() {
  for (const char* name : {"OMPI_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID"}) {
    if (const char* place = getenv(name)) return std::string_view(place) == "0";
  }
  return true;
}

bool run_under_mpiexec(const std::function<bool(Communicator world)>& work) {
  open_mpi::start_without_components();
  int rank = 0;
  PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
  bool done = false;
  const auto failure = failure_of([&] { done = work(Communicator::split(MPI_COMM_WORLD)); });
  if (failure && rank == 0) warn(failure->what());
  fflush(nullptr);
  PMPI_Finalize();
  return done;
}

}  // namespace pmembb
