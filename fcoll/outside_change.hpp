#pragma once

#include "fcoll/holders.hpp"

// What becomes of a file's deferred logs when something other than pmembb has changed the file: a user between two
// jobs, or a program through POSIX. The modification time says that something has, and the contents say what.
namespace pmembb {

// Whether the real file is as a log's job left it, or may have been changed by that job as it ended.
bool explains_time(const FileEntry& entry, uint64_t modified);

enum class OutsideChange {
  kHarmless,       // A touch, a truncation, or a write beside the logs' bytes.
  kFirstBlock,     // Also an update of what a close has written there.
  kRewrite,        // The logs must not be applied, since nothing shows that they may.
  kProvenRewrite,  // The same, and no further log could show otherwise.
};

// Who gets the benefit of the doubt, where the file has other bytes under a log's which may have been there all along.
// A lost node's log cannot be compared at all.
enum class Doubt { kFavoursTheFile, kFavoursTheLogs, kAllowsOnlyATouch };

// `entries` are those of `ids`, and `status` is from before anyone has read the file.
OutsideChange judge_change(Holders& holders, const Route& route, BufferedFile& file, std::span<const HolderId> ids,
                           std::span<const FileEntry> entries, const RealFile::Status& status, Doubt doubt);

// Makes the logs give up the first block. They must be this job's.
void keep_first_block(Holders& holders, const Route& route, BufferedFile& file);

// Keeps the logs but never applies them, and removes `marks`, which must be no later than `ids`. Returns false if a
// running job has kept one from it.
bool set_logs_aside(Holders& holders, const Route& route, BufferedFile& file, std::span<const HolderId> ids,
                    const Marks& marks, bool of_this_job);

// For this job's logs of a file that it has closed, before they are used again: does whatever the program's own POSIX
// calls since then call for. The caller holds no drain lock.
void respect_posix_changes(Holders& holders, const Route& route, BufferedFile& file);

}  // namespace pmembb
