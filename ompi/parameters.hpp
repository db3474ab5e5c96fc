#pragma once

#include <string>
#include <vector>

#include "base/settings.hpp"
#include "ompi/open_mpi.hpp"

// The settings as Open MPI's parameters.
namespace pmembb::parameters {

// May be called again.
void declare(const mca_base_component_t* component);

// Throws for a value that its parameter does not accept.
Settings read();

// A warning for each name that has been set, looks like one of pmembb's, and is not. Open MPI ignores those.
std::vector<std::string> complaints();

}  // namespace pmembb::parameters
