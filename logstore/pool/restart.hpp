#pragma once

#include "logstore/pool/pool.hpp"

namespace pmembb {

// Rebuilds the state that a pool's users share, when none of them is left. After a reboot it also cuts each segment
// back to the records that reached the medium. The caller holds the pool's lock. It may be interrupted and run again.
void restart(Pool& pool, uint64_t boot);

}  // namespace pmembb
