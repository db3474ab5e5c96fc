#pragma once

#include "logstore/log/file_log.hpp"

namespace pmembb {

// The number, in docs/protocol.md, of the first invariant that a log breaks. 0 if it keeps them all. The caller holds
// the log's lock. A test build asserts this after every change to a log.
int broken_invariant(const FileLog& log);

}  // namespace pmembb
