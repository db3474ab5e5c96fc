#pragma once

#include "fcoll/job.hpp"

namespace pmembb {

// For a close or a sync that defers the drain: gives the real file its full size and its first block, because libraries
// check both with POSIX. Collective, and throws a failure on every rank.
void write_size_and_first_block(Job& job, const Group& group, BufferedFile& file);

}  // namespace pmembb
