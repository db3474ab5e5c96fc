#pragma once

#include <functional>

#include "fcoll/job.hpp"

namespace pmembb {

// Calls `work` with each Job through which this process might reach a file's logs, until it returns true. Those are
// the running jobs on this node that have other nodes too, which it joins as a guest, and then one of its own. Their
// pools are the user's at `path`, unless that is empty, and at the places that `marks` name.
void for_each_local_job(const std::string& path, const Marks& marks, const std::function<bool(Job&)>& work);

}  // namespace pmembb
