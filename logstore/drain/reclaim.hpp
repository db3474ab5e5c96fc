#pragma once

#include "logstore/log/file_log.hpp"

namespace pmembb {

// Giving back the space of records that later ones on the same node have overwritten, without touching the real file.

// Whether a log whose intake has grown over `intake` is due for a look. The looks are as far apart as the log is
// long, so they cost each record about the same however long it gets.
bool is_due_for_reclaiming(const FileLog& log, const Extent& intake);

// An estimate from a few records of the sealed segments.
bool is_mostly_overwritten(const FileLog& log);

// For a deferred log, whose drain lock the caller holds. It frees the segments that hold few latest bytes or none,
// after appending those bytes again with their stamps. A crash leaves them twice, which changes nothing.
void reclaim_overwritten(FileLog& log);

}  // namespace pmembb
