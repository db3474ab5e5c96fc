#pragma once

#include <set>

#include "base/error.hpp"
#include "tests/simulation/model.hpp"
#include "tests/simulation/world/network.hpp"

namespace pmembb::simulation {

// One of the scenario's files, and what has happened to it that excuses an error.
struct SimulatedFile {
  std::string path;
  FileModel model;
  uint32_t deferred_on = 0;  // A bit for each node that may hold deferred data of it.
  bool pool_lost = false;    // One of those nodes has lost power, and its pool was on tmpfs.
  int losses = 0;            // With redundancy: the nodes lost or left out since it was last known to be whole.
  bool changed_by_user = false;
  // A job has had it open in `sync` mode and in a deferred mode. If that dies, its lone writes may pass for a user's.
  bool modes_were_mixed = false;
  bool job_has_died = false;
  bool touched = false;
  // A touch can then not always be told from a rewrite. Nor can it without some node, once it has been read.
  bool touched_after_a_death = false;
  bool died_closing = false;  // A job has died that may have been closing it.
  bool in_doubt = false;      // Something has happened after which a dead job's burst may be dropped.
};

// The run of one plan.
struct SimulatedJob {
  // The ranks' clocks as they entered a step that orders them.
  using Meeting = std::array<std::optional<VectorClock>, kMostRanks>;

  const Plan& plan;
  int number;
  SimulatedFile& file;
  Lifetime lifetime;
  bool has_neighbour;  // Its round has another plan.
  bool inherits;       // Earlier jobs may have left deferred data of its file, which any job may drain to make room.
  std::vector<Endpoint> ranks;
  std::unique_ptr<Comm> world;
  std::map<std::pair<size_t, int>, Meeting> meetings;  // By step, and by call within it.
  std::map<size_t, Write*> truncations;                // By step.

  std::set<size_t> armed;  // The steps whose mishaps have become due.
  std::vector<Mishap> mishaps_due;
  bool calls_have_failed = false;
  bool has_lost_writes = false;  // The file system has failed to write some back.
  bool was_given_error = false;
  bool lost_power = false;
  bool agent_fell_silent = false;
  bool uses_sync_mode = false;
  bool defers = false;

  uint32_t nodes() const {
    uint32_t bits = 0;
    for (const int node : plan.nodes) bits |= 1 << node;
    return bits;
  }
};

// All that a run knows beside its world.
struct History {
  const Scenario& scenario;
  std::array<SimulatedFile, kFiles> files;
  std::list<SimulatedJob> jobs;
  std::vector<std::string> command_errors;
  bool any_stopped = false;
  bool any_power_cut = false;

  Settings settings() const {
    return {.path = scenario.default_pool ? "" : World::kPoolFolder,
            .size = scenario.default_pool ? 0 : kSmallestPool,
            .redundancy = scenario.redundancy,
            .redundancy_set = scenario.set_size};
  }
  bool is_redundant() const { return scenario.redundancy != 0; }
  // Whether more of the file's nodes may be gone than its redundancy covers.
  bool is_beyond_repair(const SimulatedFile& file) const {
    const uint32_t covered = file.modes_were_mixed ? 0 : scenario.redundancy;  // A limit that the manual states.
    return is_redundant() ? std::cmp_greater(file.losses, covered) : file.pool_lost;
  }
};

// Runs one rank of a job or of the command, from MPI_Init to MPI_Finalize.
void run_rank(History& history, SimulatedJob& job, int rank);

// Returns the violation that a run has met, or else "passed: " and a digest of its schedule.
std::string run(const Scenario& scenario, bool traces = false);

}  // namespace pmembb::simulation
