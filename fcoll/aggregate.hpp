#pragma once

#include "fcoll/aggregator.hpp"
#include "fcoll/job.hpp"

namespace pmembb {

// Shares the file out among the group's ranks, each of which fetches its part from all the logs and writes it.
// Collective, but it does not wait for the others' writes. Returns this rank's failure. `secure` is run by each rank
// that has written anything, and `progress` is told how far this rank has got, from 0 to 1.
std::optional<Error> aggregate(Job& job, const Group& group, BufferedFile& file, const Aggregation& aggregation,
                               const Aggregator::Secure& secure, const std::function<void(double)>& progress = {});

}  // namespace pmembb
