#pragma once

#include <mpi.h>

#include <deque>
#include <map>

#include "tests/simulation/world/scheduler.hpp"

// The part of MPI that the product calls. Messages take any time, and keep their order only between the same two ranks.
// A rank handles them only while it is inside MPI.
namespace pmembb::simulation {

struct Request {
  bool done = false;
  bool persistent = false;
  MPI_Comm comm = nullptr;
  int source = 0;
  int tag = 0;
  void* buffer = nullptr;
  size_t capacity = 0;
  MPI_Status status{};
};

// A rank's side of the network.
struct Endpoint {
  struct Message {
    MPI_Comm comm;
    int source;
    int tag;
    std::string bytes;
    uint64_t arrives_at;
    Endpoint* sender;
    Request* synchronous;  // Completes when the message is received.
  };

  // Makes the rank look again at `time`, if it is waiting then.
  void ring(uint64_t time);
  void match();
  // Handles messages until `done`.
  void wait(const std::function<bool()>& done);

  Process* process = nullptr;
  std::function<void()> progress;  // Stands for the hook in Open MPI's progress loop.
  std::vector<Message> incoming;
  std::vector<Request*> posted;
  std::vector<uint64_t> alarms;
};

struct Comm {
  struct Part {
    std::string bytes;
    uint64_t arrives_at = kNever;
  };
  struct Round {
    std::string_view call;
    std::vector<Part> parts;
    std::map<int, Comm*> children;  // Of a split, by colour.
  };

  explicit Comm(std::vector<Endpoint*> members) : members(std::move(members)), calls(this->members.size()) {}

  static Comm& of(MPI_Comm comm) { return *reinterpret_cast<Comm*>(comm); }
  MPI_Comm handle() { return reinterpret_cast<MPI_Comm>(this); }
  int rank() const;
  Endpoint& own() const { return *members[rank()]; }

  // One collective call. It returns once the parts of the ranks from `first` to before `end` are there.
  Round& exchange(std::string_view call, std::string_view bytes, int first = 0, int end = INT32_MAX);

  const std::vector<Endpoint*> members;
  std::vector<size_t> calls;  // By rank.
  std::deque<Round> rounds;
};

uint64_t network_delay();
// For the mailbox.
bool completed(MPI_Request request);

}  // namespace pmembb::simulation
