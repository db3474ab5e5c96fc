#pragma once

#include <memory>

#include "mpiio/handle.hpp"

namespace pmembb {

// Opens a file. Collective; throws on every rank. Null, on every rank, if the
// stock component should have it. `job` is null where pmembb could not start.
std::unique_ptr<Handle> open(Job* job, const OpenRequest& request);

}  // namespace pmembb
