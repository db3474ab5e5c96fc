// Communicators and collective calls. They carry nothing ahead of themselves, like those that a network offloads.

#include <algorithm>
#include <cstring>

#include "tests/simulation/world/network.hpp"

namespace pmembb::simulation {
namespace {

// A type that the product makes stands for its size, and an operation for its function.
size_t size_of(MPI_Datatype type) {
  if (type == MPI_BYTE) return 1;
  if (type == MPI_INT) return sizeof(int);
  return type == MPI_UINT64_T ? sizeof(uint64_t) : reinterpret_cast<size_t>(type);
}

std::string_view view(const void* bytes, size_t size) { return {static_cast<const char*>(bytes), size}; }

void reduce(std::span<const Comm::Part> parts, void* result, int count, MPI_Datatype type, MPI_Op operation) {
  parts.front().bytes.copy(static_cast<char*>(result), count * size_of(type));
  for (const Comm::Part& part : parts.subspan(1)) {
    if (part.bytes.size() != parts.front().bytes.size()) violation("MPI misused: the ranks' counts differ");
    if (type != MPI_UINT64_T) {
      reinterpret_cast<MPI_User_function*>(operation)(const_cast<char*>(part.bytes.data()), result, &count, &type);
      continue;
    }
    for (int i = 0; i < count; ++i) {
      uint64_t& word = static_cast<uint64_t*>(result)[i];
      uint64_t other = 0;
      std::memcpy(&other, part.bytes.data() + i * sizeof other, sizeof other);
      word = operation == MPI_MAX ? std::max(word, other) : operation == MPI_SUM ? word + other : word ^ other;
    }
  }
}

void concatenate(const Comm::Round& round, void* target) {
  auto* next = static_cast<char*>(target);
  for (const Comm::Part& part : round.parts) next += part.bytes.copy(next, part.bytes.size());
}

}  // namespace

int Comm::rank() const {
  return static_cast<int>(std::ranges::find(members, &scheduler->process(), &Endpoint::process) - members.begin());
}

Comm::Round& Comm::exchange(std::string_view call, std::string_view bytes, int first, int end) {
  scheduler->step(StepKind::kCall);
  scheduler->thread().naps = 0;
  const int self = rank();
  const size_t number = calls.at(self)++;
  if (number == rounds.size()) rounds.push_back({call, std::vector<Part>(members.size())});
  Round& round = rounds[number];
  if (round.call != call) violation(fmt::format("MPI misused: one rank calls {}, and another {}", round.call, call));
  round.parts[self] = {std::string(bytes), scheduler->now() + network_delay()};
  const auto last_arrival = [&](int from, int to) {
    uint64_t last = 0;
    for (int other = from; other < to && std::cmp_less(other, members.size()); ++other) {
      last = std::max(last, round.parts[other].arrives_at);
    }
    return last;
  };
  // Others wait either for rank 0 alone, for those before them, or for all.
  const bool all_here = last_arrival(0, INT32_MAX) != kNever;
  for (Endpoint* member : members) {
    if (call == "broadcast" || call == "scan") member->ring(round.parts[self].arrives_at);
    if (all_here) member->ring(last_arrival(0, INT32_MAX));
  }
  members[self]->wait([&] { return last_arrival(first, end) <= scheduler->now(); });
  return round;
}

}  // namespace pmembb::simulation

using namespace pmembb::simulation;

int PMPI_Comm_size(MPI_Comm comm, int* size) {
  return *size = static_cast<int>(Comm::of(comm).members.size()), MPI_SUCCESS;
}
int PMPI_Comm_rank(MPI_Comm comm, int* rank) { return *rank = Comm::of(comm).rank(), MPI_SUCCESS; }
int PMPI_Comm_free(MPI_Comm* /*comm*/) { return MPI_SUCCESS; }
int PMPI_Comm_set_errhandler(MPI_Comm /*comm*/, MPI_Errhandler /*handler*/) { return MPI_SUCCESS; }
int PMPI_Query_thread(int* level) { return *level = MPI_THREAD_SINGLE, MPI_SUCCESS; }
int PMPI_Type_commit(MPI_Datatype* /*type*/) { return MPI_SUCCESS; }

int PMPI_Type_contiguous(int count, MPI_Datatype part, MPI_Datatype* type) {
  *type = reinterpret_cast<MPI_Datatype>(count * size_of(part));
  return MPI_SUCCESS;
}

int PMPI_Op_create(MPI_User_function* function, int /*commutes*/, MPI_Op* operation) {
  *operation = reinterpret_cast<MPI_Op>(function);
  return MPI_SUCCESS;
}

int PMPI_Comm_split(MPI_Comm handle, int colour, int /*key*/, MPI_Comm* part) {
  Comm& comm = Comm::of(handle);
  Comm::Round& round = comm.exchange("split", view(&colour, sizeof colour));
  std::vector<Endpoint*> members;
  for (size_t rank = 0; rank < round.parts.size(); ++rank) {
    if (round.parts[rank].bytes == view(&colour, sizeof colour)) members.push_back(comm.members[rank]);
  }
  Comm*& child = round.children[colour];
  if (child == nullptr) child = new Comm(std::move(members));
  *part = colour == MPI_UNDEFINED ? MPI_COMM_NULL : child->handle();
  return MPI_SUCCESS;
}

int PMPI_Barrier(MPI_Comm comm) { return Comm::of(comm).exchange("barrier", {}), MPI_SUCCESS; }

// The product does nothing but wait between these two.
int PMPI_Ibarrier(MPI_Comm comm, MPI_Request* /*request*/) { return PMPI_Barrier(comm); }
int PMPI_Test(MPI_Request* /*request*/, int* done, MPI_Status* /*status*/) { return *done = 1, MPI_SUCCESS; }

int PMPI_Bcast(void* buffer, int count, MPI_Datatype type, int root, MPI_Comm comm) {
  const size_t size = count * size_of(type);
  const std::string& bytes = Comm::of(comm).exchange("broadcast", view(buffer, size), root, root + 1).parts[root].bytes;
  if (bytes.size() != size) violation("MPI misused: the ranks' counts differ");
  bytes.copy(static_cast<char*>(buffer), size);
  return MPI_SUCCESS;
}

int PMPI_Allreduce(const void* /*in_place*/, void* values, int count, MPI_Datatype type, MPI_Op operation,
                   MPI_Comm comm) {
  reduce(Comm::of(comm).exchange("allreduce", view(values, count * size_of(type))).parts, values, count, type,
         operation);
  return MPI_SUCCESS;
}

int PMPI_Scan(const void* own, void* result, int count, MPI_Datatype type, MPI_Op operation, MPI_Comm comm) {
  const int end = Comm::of(comm).rank() + 1;
  const Comm::Round& round = Comm::of(comm).exchange("scan", view(own, count * size_of(type)), 0, end);
  reduce(std::span(round.parts).first(end), result, count, type, operation);
  return MPI_SUCCESS;
}

int PMPI_Allgather(const void* own, int /*own_count*/, MPI_Datatype /*own_type*/, void* all, int count,
                   MPI_Datatype type, MPI_Comm comm) {
  const size_t size = count * size_of(type);
  if (own == MPI_IN_PLACE) own = static_cast<char*>(all) + Comm::of(comm).rank() * size;
  concatenate(Comm::of(comm).exchange("allgather", view(own, size)), all);
  return MPI_SUCCESS;
}

int PMPI_Gather(const void* own, int count, MPI_Datatype type, void* all, int /*each*/, MPI_Datatype /*all_type*/,
                int root, MPI_Comm comm) {
  const bool gathers = Comm::of(comm).rank() == root;
  const Comm::Round& round =
      Comm::of(comm).exchange("gather", view(own, count * size_of(type)), 0, gathers ? INT32_MAX : 0);
  if (gathers) concatenate(round, all);
  return MPI_SUCCESS;
}

int PMPI_Gatherv(const void* own, int count, MPI_Datatype type, void* all, const int /*counts*/[],
                 const int /*places*/[], MPI_Datatype all_type, int root, MPI_Comm comm) {
  return PMPI_Gather(own, count, type, all, 0, all_type, root, comm);
}
