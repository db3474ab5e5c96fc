#pragma once

#include "logstore/file/buffered_file.hpp"

// A drain of a burst log that the node's ranks share. The holder of the drain lock offers the log's blocks, and those
// that wait for the lock take some instead of sleeping. Nobody waits for a rank that has not taken a block.
namespace pmembb {

// Writes the sealed segments up to `cut` below `end`. The caller holds the drain lock. False if a helper has died or
// failed with a block, and then nothing counts as written.
bool write_with_helpers(BufferedFile& file, FileLog& log, uint64_t cut, FileOffset end);

// Takes the drain lock, and helps its holder meanwhile.
DrainLock help_until_locked(BufferedFile& file, FileLog& log);

// Withdraws the offer, and waits for the blocks that are being written. Whoever takes the drain lock calls this before
// writing, since the last holder may have died in the middle of a shared drain.
void dismiss_helpers(const FileLog& log);

}  // namespace pmembb
