#pragma once

#include "fcoll/drain_root.hpp"

namespace pmembb {

// Leads a joint drain behind the program, with the holders' agents as aggregators. It takes what the logs hold at its
// start, and they go on taking writes. With `keeping_up`, it stops where the slowest node's writers have got to.
// `rate` is asked often for the cap on each node's bytes a second, which is 0 for none. If it gives nothing, or if
// anyone needs a log, the drain gives way, and leaves a note in the logs of what it has written. Returns whether it has
// got to the end. After a failure, no record has been lost.
bool drain_behind(Holders& holders, BufferedFile& file, const DrainHints& hints, bool keeping_up,
                  const std::function<std::optional<uint64_t>()>& rate);

}  // namespace pmembb
