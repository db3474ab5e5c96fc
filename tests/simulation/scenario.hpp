#pragma once

#include "base/settings.hpp"
#include "tests/simulation/world/world.hpp"

// What happens in one run. Any round, plan, step or mishap can be left out, and the rest still makes sense.
namespace pmembb::simulation {

inline constexpr int kFiles = 2;
inline constexpr int kMostRanks = 7;
// Files are written in cells, which do not line up with pages.
inline constexpr int kCells = 64;
inline constexpr uint64_t kCellSize = 192;

struct Mishap {
  enum class Kind {
    kKill,       // Of the one process that takes the step. If that is a rank, mpiexec then kills the others.
    kCancel,     // Of the job's ranks and agents.
    kPowerCut,   // Of the node.
    kBlackout,   // Of all nodes.
    kStop,       // Of a process, for seconds. A rank also stays so until a job on another file has ended.
    kDelay,      // Of a rank, for milliseconds.
    kFailCalls,  // The process's next calls fail.
    kLoseNode,   // A power cut that also destroys the node's pool.
    kLoseOther,  // The same, of any of the job's nodes.
  };

  Kind kind;
  StepKind counted;
  uint64_t after;  // So many such steps of the job, from the start of the step that it belongs to.
  int calls = 0;
};

struct Step {
  enum class Kind {
    kOpen,  // Closes the file first if it is open.
    kWrite,
    kWriteTogether,
    kRead,
    kSize,
    kMessage,
    kBarrier,
    kSync,
    kFlush,
    kResize,
    kPause,
    kAlone,  // One rank opens the file by itself, writes, may flush, and closes.
    kClose,
    kEnd,  // MPI_Finalize, or all of the command's work.
  };

  Kind kind;
  int rank = 0;
  int peer = 0;
  DrainMode mode = DrainMode::kSync;
  // `count` pieces of `width` cells, from cell `first` on, `stride` cells apart.
  int first = 0, width = 1, stride = 1, count = 1;
  bool flushes = false;
  uint64_t time = 0;
  std::optional<Mishap> mishap;
};

struct Plan {
  enum class Kind {
    kJob,
    kVisitor,  // A job that only reads.
    kCommand,  // pmembb drain.
    // What a user does between jobs.
    kDelete,
    kReplace,
    kRewrite,
    kRename,
    kTouch,
  };

  Kind kind;
  int file = 0;
  std::vector<int> nodes;  // By rank.
  std::vector<Step> steps;
  uint64_t delay = 0;
  bool by_itself = false;  // For a command without mpiexec, as in an epilog.
};

struct Scenario {
  uint64_t schedule;  // Seeds the dice of the run itself.
  Hardware hardware;
  bool default_pool;
  uint32_t redundancy = 0;  // Of every job.
  uint32_t set_size = 8;
  std::vector<std::vector<Plan>> rounds;  // A round's plans run at the same time. At most one of them writes to a file.
};

// With `redundant`, jobs ask for redundancy, and nodes are lost.
Scenario generate(uint64_t seed, bool redundant);
std::string describe(const Step& step);
std::string describe(const Scenario& scenario);

}  // namespace pmembb::simulation
