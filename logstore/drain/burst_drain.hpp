#pragma once

#include "logstore/drain/node_drain.hpp"

// Draining a burst log. No other node can hold older or newer bytes that are ordered with its own, so what is written
// is final and its records go at once. Nothing here calls MPI.
namespace pmembb {

// Writes what `drain` asks for, frees those records, and frees the log if that leaves it unused. The caller holds the
// drain lock. Returns whether the range was finished. A failure is kept in `file` and in the log, and thrown.
bool drain_bursts(BufferedFile& file, FileLog log, const NodeDrain& drain = {});

// Puts every burst to the file that any of the node's ranks has logged so far in the real file.
void drain_all_bursts(BufferedFile& file);

// Records how a drain of the log has ended. Returns the failure as it is to be shown to the user.
std::optional<Error> note_outcome(BufferedFile& file, const FileLog& log, const std::optional<Error>& failure);

// The offset below which a sealed log makes mostly long writes. Beyond it, more of its pieces still lack neighbours
// that other ranks may yet write. 0 if it has no such part.
FileOffset dense_end(const FileLog& log);

// How long the oldest record of a log has been waiting. 0 if it has none.
uint64_t age_of(const FileLog& log);

}  // namespace pmembb
