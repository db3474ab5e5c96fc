#pragma once

#include "tests/simulation/scenario.hpp"

namespace pmembb::simulation {

// Leaves out all that it can of a scenario, while some schedule still ends in the same kind of violation.
Scenario shrink(Scenario scenario);

}  // namespace pmembb::simulation
