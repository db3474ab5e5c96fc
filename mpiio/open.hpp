#pragma once

#include <memory>

#include "mpiio/handle.hpp"

namespace pmembb {

// Opens the file that Open MPI has prepared `file` for. Collective; throws on every rank. Null, on every rank, if the
// stock component should have it. `job` is null where pmembb could not start.
std::unique_ptr<Handle> open(Job* job, MPI_File file);

// Without a prefix such as "ufs:", which names a driver of the stock components.
std::string path_of(const char* name);

}  // namespace pmembb
