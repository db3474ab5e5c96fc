#pragma once

#include "bench/layout.hpp"

namespace pmembb::bench {

// Sleeps, without calling MPI, until a drain behind the program has filled the layout's files. The ranks share the work
// of looking, past their nodes' caches, at one page of each MiB. Throws after a minute.
void await_whole(const Layout& layout, int ranks);

}  // namespace pmembb::bench
