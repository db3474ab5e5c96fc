#pragma once

#include "logstore/drain/node_drain.hpp"

// Draining a burst log. No other node can hold older or newer bytes that are ordered with its own, so what is written
// is final and its records go at once. Nothing here calls MPI.
namespace pmembb {

// Writes the log for as long as `proceed` agrees, frees those records, and frees the log if that leaves it unused. The
// caller holds the drain lock. Returns whether it got to the end. A failure is kept in `file` and in the log, and
// thrown.
bool drain_bursts(BufferedFile& file, FileLog log, const RangeWriter::Gate& proceed);

// The same for a rank that cannot go on before that, and takes the lock itself. The ranks that wait for the lock share
// the work. `end` says, once the lock is held, below which offset to drain: 0 for nothing.
void drain_bursts_now(BufferedFile& file, FileLog log, const std::function<FileOffset()>& end);

// Puts every burst to the file that any of the node's ranks has logged so far in the real file.
void drain_all_bursts(BufferedFile& file);

// Records how a drain of the log has ended. Returns the failure as it is to be shown to the user.
std::optional<Error> note_outcome(BufferedFile& file, const FileLog& log, const std::optional<Error>& failure);

// The offset below which a log's sealed segments make mostly long writes. Beyond it, more of its pieces still lack
// neighbours that other ranks may yet write. 0 if it has no such part.
FileOffset dense_end(const FileLog& log);

// How long the oldest record of a log has been waiting. 0 if it has none.
uint64_t age_of(const FileLog& log);

}  // namespace pmembb
