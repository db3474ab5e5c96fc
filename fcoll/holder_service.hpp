#pragma once

#include <map>
#include <span>

#include "fcoll/drain_stage.hpp"
#include "fcoll/file_table.hpp"
#include "fcoll/group.hpp"

namespace pmembb {

// Where in the job one of a file's logs is.
struct HolderId {
  uint32_t node;
  uint32_t slot;
  uint64_t token;

  // By token, since jobs that share a file must agree on the order, and number their nodes differently.
  auto operator<=>(const HolderId& other) const { return token <=> other.token; }
  bool operator==(const HolderId&) const = default;
};

// What one rank can ask of a file's log on any node. Readers never need this; it is for the steps that change a log,
// which its own node must make persistent. On another node a step runs when the contact is next inside MPI.
class HolderService {
 public:
  enum class Step : uint32_t {
    kDescribe,
    kFinishChange,  // That a process has died in.
    kCheckTables,
    kVerify,  // The argument is the end of the range.

    // Taking over from a job that has ended.
    kRecover,
    kAdopt,     // Verifies it, and makes this job answer for it; for an operator (nonzero argument), even if damaged.
    kSetAside,  // Keeps it, but never replays it.
    kDiscard,   // Unless the file is open on the node.

    // The argument of these is the id of a joint drain.
    kFreeze,
    kPrepare,
    kCommit,
    kAbort,
    kConclude,
    kThaw,
  };

  HolderService(Pool& pool, Cluster& cluster, FileTable& files);

  // Takes a step at all the holders at once, and returns what it has left. Throws the first failure when all have
  // ended.
  std::vector<LogReport> call(const Group& group, const BufferedFile& file, std::span<const HolderId> holder_ids,
                              Step step, uint64_t argument = 0);
  // The same, without waiting for other nodes or learning how they fared.
  void post(const Group& group, const BufferedFile& file, std::span<const HolderId> holder_ids, Step step);

 private:
  struct Request {
    Step step;
    HolderId holder_id;
    uint64_t argument;
  };
  struct Reply {
    enum { kDone, kBusy, kFailed } outcome;
    Cause cause;
    LogReport report;
    std::array<char, 1024> text;
  };
  struct Freeze {
    uint64_t joint_drain;
    DrainLock lock;
    std::shared_ptr<BufferedFile> file;
    std::unique_ptr<BufferedFile::OwnChange> own_change;
  };

  Reply serve(std::string_view message);
  // False if the step must be tried again, because someone holds the drain lock.
  bool take_step(const Request& request, FileLog& log, const std::string& path);
  void take_locked_step(const Request& request, FileLog& log, const std::string& path, DrainLock lock);
  void adopt(FileLog& log, const std::string& path, bool for_operator);
  void take_frozen_step(const Request& request, FileLog& log);
  std::shared_ptr<BufferedFile> file_of(const FileLog& log, const std::string& path);

  Pool& pool_;
  Cluster& cluster_;
  FileTable& files_;
  std::mutex mutex_;
  std::map<uint64_t, Freeze> freezes_;  // By token.
};

}  // namespace pmembb
