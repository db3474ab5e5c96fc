#pragma once

#include <functional>
#include <vector>

#include "fcoll/file_table.hpp"

// Finishing the burst logs that a job has left by dying. Nothing here calls MPI.
namespace pmembb {

// Drains a burst log for as long as its witness recognises the file, and returns whether that was to the end. The
// caller holds the drain lock, and knows that nobody else had written the log's bytes `unwatched` nanoseconds ago. That
// knowledge does not last, so after a long delay the witness has to prove it.
bool drain_witnessed(BufferedFile& file, FileLog log, uint64_t unwatched);

// The burst logs of dead jobs on this node, locked and judged. One node's drain changes the file in a way that the
// others cannot tell from a stranger's, so nodes that recover together all construct this before any calls `finish`.
class DeadBursts {
 public:
  struct Outcome {
    std::string path;
    uint64_t bytes_drained = 0;
    std::optional<Error> failure;  // The log is still there.
  };

  enum class Role {
    kBystander,  // Leaves to a job's agent what that is still working on.
    kUser,       // Needs the files, and so waits for such an agent unless it has stalled.
    kAgent,      // Leaves a log in doubt to the next job if nobody would hear that it was dropped.
    kOperator,   // Like a user, but keeps a log in doubt if its job was told that the data is safe there.
  };

  DeadBursts(Pool& pool, FileTable& files, Role role, const std::function<bool(const FileLog&)>& wanted = {});

  // For nodes that recover together: each passes the greatest of these words on any node to `agree`.
  std::array<uint64_t, 2> opinion() const;
  void agree(const std::array<uint64_t, 2>& greatest);

  // Drains the logs whose files nobody has changed, and drops the others.
  std::vector<Outcome> finish();
  // The same, for a caller that can only print the failures.
  void finish_and_tell();

 private:
  struct Judged {
    FileLog log;
    std::optional<DrainLock> lock;
    std::shared_ptr<BufferedFile> file;  // Null if it has gone.
    bool unchanged = false;
    bool untouched = false;  // Even its modification time is.
    std::optional<Error> failure;
  };

  void judge(FileLog log);
  void finish(Judged& judged) const;

  FileTable& files_;
  const Role role_;
  std::vector<Judged> logs_;
};

}  // namespace pmembb
