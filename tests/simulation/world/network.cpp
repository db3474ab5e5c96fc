// Messages between two ranks, and one-sided reads.

#include "tests/simulation/world/network.hpp"

#include <algorithm>
#include <cstring>

#include "tests/simulation/world/world.hpp"

namespace pmembb::simulation {
namespace {

Request& request_of(MPI_Request request) { return *reinterpret_cast<Request*>(request); }

Request& new_request(MPI_Request* handle, const Request& request) {
  auto* created = new Request(request);
  *handle = reinterpret_cast<MPI_Request>(created);
  return *created;
}

int send(const void* bytes, int size, int rank, int tag, MPI_Comm handle, MPI_Request* request, bool synchronous) {
  scheduler->step(StepKind::kCall);
  Comm& comm = Comm::of(handle);
  Endpoint& receiver = *comm.members.at(rank);
  Request& sent = new_request(request, {.done = !synchronous, .comm = handle});
  uint64_t arrives_at = scheduler->now() + network_delay();
  for (const Endpoint::Message& earlier : receiver.incoming) {
    if (earlier.sender == &comm.own()) arrives_at = std::max(arrives_at, earlier.arrives_at);
  }
  receiver.incoming.push_back({handle, comm.rank(), tag, std::string(static_cast<const char*>(bytes), size), arrives_at,
                               &comm.own(), synchronous ? &sent : nullptr});
  receiver.ring(arrives_at);
  return MPI_SUCCESS;
}

struct Window {
  struct Read {
    char* target;
    const char* source;
    size_t size;
  };

  char* reach(int rank) const {
    if (comm->members.at(rank)->process->ended) scheduler->wait_until(kNever);
    return bases.at(rank);
  }

  Comm* comm;
  std::vector<char*> bases;
  std::vector<Read> reads;
};

Window& window_of(MPI_Win window) { return *reinterpret_cast<Window*>(window); }

}  // namespace

uint64_t network_delay() {
  return 2 * kMicrosecond + scheduler->dice().magnitude(scheduler->dice().one_in(16) ? 22 : 16);
}

bool completed(MPI_Request request) { return request_of(request).done; }

void Endpoint::ring(uint64_t time) {
  alarms.push_back(time);
  scheduler->wake(*process->threads.front(), time);
}

void Endpoint::match() {
  std::erase_if(incoming, [&](const Message& message) {
    const auto place = std::ranges::find_if(posted, [&](const Request* request) {
      return request->comm == message.comm && request->tag == message.tag &&
             (request->source == MPI_ANY_SOURCE || request->source == message.source);
    });
    if (place == posted.end() || message.arrives_at > scheduler->now()) return false;
    Request& request = **place;
    posted.erase(place);
    if (message.bytes.size() > request.capacity) violation("MPI misused: a message is too long for its buffer");
    request.status.MPI_SOURCE = message.source;
    request.status._ucount = message.bytes.copy(static_cast<char*>(request.buffer), request.capacity);
    request.done = true;
    if (message.synchronous != nullptr) {
      message.synchronous->done = true;
      message.sender->ring(scheduler->now());
    }
    return true;
  });
}

void Endpoint::wait(const std::function<bool()>& done) {
  while (!done()) {
    std::erase_if(alarms, [](uint64_t time) { return time <= scheduler->now(); });
    match();
    if (progress) progress();
    if (done()) return;
    scheduler->wait_until(alarms.empty() ? kNever : std::ranges::min(alarms));
  }
}

}  // namespace pmembb::simulation

using namespace pmembb::simulation;

int PMPI_Isend(const void* bytes, int size, MPI_Datatype /*type*/, int rank, int tag, MPI_Comm comm,
               MPI_Request* request) {
  return send(bytes, size, rank, tag, comm, request, false);
}

int PMPI_Issend(const void* bytes, int size, MPI_Datatype /*type*/, int rank, int tag, MPI_Comm comm,
                MPI_Request* request) {
  return send(bytes, size, rank, tag, comm, request, true);
}

int PMPI_Recv_init(void* buffer, int size, MPI_Datatype /*type*/, int rank, int tag, MPI_Comm comm,
                   MPI_Request* request) {
  new_request(request, {false, true, comm, rank, tag, buffer, static_cast<size_t>(size)});
  return MPI_SUCCESS;
}

int PMPI_Start(MPI_Request* handle) {
  Request& request = request_of(*handle);
  request.done = false;
  Endpoint& own = Comm::of(request.comm).own();
  own.posted.push_back(&request);
  own.match();
  return MPI_SUCCESS;
}

int PMPI_Irecv(void* buffer, int size, MPI_Datatype type, int rank, int tag, MPI_Comm comm, MPI_Request* request) {
  PMPI_Recv_init(buffer, size, type, rank, tag, comm, request);
  request_of(*request).persistent = false;
  return PMPI_Start(request);
}

int PMPI_Wait(MPI_Request* handle, MPI_Status* status) {
  Request& request = request_of(*handle);
  Comm::of(request.comm).own().wait([&] { return request.done; });
  if (status != MPI_STATUS_IGNORE) *status = request.status;
  return request.persistent ? MPI_SUCCESS : PMPI_Request_free(handle);
}

int PMPI_Waitall(int count, MPI_Request requests[], MPI_Status /*statuses*/[]) {
  for (MPI_Request& request : std::span(requests, count)) PMPI_Wait(&request, MPI_STATUS_IGNORE);
  return MPI_SUCCESS;
}

int PMPI_Iprobe(int /*rank*/, int /*tag*/, MPI_Comm comm, int* found, MPI_Status* /*status*/) {
  scheduler->nap(0);
  Comm::of(comm).own().match();
  *found = 0;
  return MPI_SUCCESS;
}

int PMPI_Cancel(MPI_Request* handle) {
  Request& request = request_of(*handle);
  std::erase(Comm::of(request.comm).own().posted, &request);
  request.done = true;
  return MPI_SUCCESS;
}

int PMPI_Request_free(MPI_Request* request) {
  delete &request_of(*request);
  *request = MPI_REQUEST_NULL;
  return MPI_SUCCESS;
}

int PMPI_Get_count(const MPI_Status* status, MPI_Datatype /*type*/, int* count) {
  *count = static_cast<int>(status->_ucount);
  return MPI_SUCCESS;
}

int PMPI_Abort(MPI_Comm /*comm*/, int /*code*/) {
  scheduler->kill(scheduler->process());
  return MPI_SUCCESS;
}

// There is a window only where NICs can serve it.
int PMPI_Win_create(void* base, MPI_Aint /*size*/, int /*unit*/, MPI_Info /*info*/, MPI_Comm comm, MPI_Win* handle) {
  if (!world->hardware.has_nics) return MPI_ERR_WIN;
  auto* window = new Window{&Comm::of(comm)};
  for (const Comm::Part& part : window->comm->exchange("window", {reinterpret_cast<char*>(&base), sizeof base}).parts) {
    std::memcpy(&window->bases.emplace_back(), part.bytes.data(), sizeof base);
  }
  *handle = reinterpret_cast<MPI_Win>(window);
  return MPI_SUCCESS;
}

int PMPI_Get(void* target, int size, MPI_Datatype /*type*/, int rank, MPI_Aint offset, int /*count*/,
             MPI_Datatype /*remote_type*/, MPI_Win handle) {
  Window& window = window_of(handle);
  const size_t half = scheduler->dice().below(size / 8 + 1) * 8;
  auto* bytes = static_cast<char*>(target);
  const char* source = window.reach(rank) + offset;
  window.reads.push_back({bytes, source, half});
  window.reads.push_back({bytes + half, source + half, size - half});
  return MPI_SUCCESS;
}

// The parts of the reads are taken in any order, while the other node works on.
int PMPI_Win_flush(int rank, MPI_Win handle) {
  Window& window = window_of(handle);
  for (; !window.reads.empty(); window.reads.pop_back()) {
    std::swap(window.reads.back(), window.reads[scheduler->dice().below(window.reads.size())]);
    scheduler->sleep(network_delay() / 4);
    for (size_t other = 0; other < window.bases.size(); ++other) window.reach(static_cast<int>(other));
    std::memcpy(window.reads.back().target, window.reads.back().source, window.reads.back().size);
  }
  return window.reach(rank) != nullptr ? MPI_SUCCESS : MPI_ERR_RANK;
}

int PMPI_Win_free(MPI_Win* handle) { return PMPI_Barrier(window_of(*handle).comm->handle()); }
int PMPI_Win_get_name(MPI_Win /*window*/, char* /*name*/, int* /*length*/) { return MPI_SUCCESS; }
int PMPI_Win_set_errhandler(MPI_Win /*window*/, MPI_Errhandler /*handler*/) { return MPI_SUCCESS; }
int PMPI_Win_lock_all(int /*assertion*/, MPI_Win /*window*/) { return MPI_SUCCESS; }
int PMPI_Win_unlock_all(MPI_Win /*window*/) { return MPI_SUCCESS; }
