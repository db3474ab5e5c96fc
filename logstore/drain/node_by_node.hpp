#pragma once

#include "logstore/file/buffered_file.hpp"

// Draining an ended job's file one node at a time, in any order or all at once, with no message between the nodes.
//
// Each node first publishes its ledger, and writes only those bytes for which no ledger has a later record. Of two
// nodes, at least one sees the other's ledger. If only one does, the other may be writing older bytes right now. So a
// node whose log overlaps a ledger first waits for the nodes that were writing when it published.
namespace pmembb {

// Whether the log's own state allows that. A joint drain that was interrupted can be decided only by all of its logs.
bool can_drain_by_itself(const FileLog& log, const Marks& marks);

// The caller holds the drain lock of the log, which has been recovered. It leaves afterwards, unless it is a member.
// Those stay, since the others may yet need their parity, and the last of them removes the charter's mark.
void drain_by_itself(BufferedFile& file, FileLog& log);

}  // namespace pmembb
