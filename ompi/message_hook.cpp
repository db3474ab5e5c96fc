#include "ompi/message_hook.hpp"

#include <absl/container/flat_hash_map.h>

#include "mpiio/errors.hpp"
#include "ompi/runtime.hpp"

namespace pmembb {
namespace {

Cluster* hooked = nullptr;
mca_pml_base_module_t stock;

// Open MPI reuses request objects, so this does not grow with the number of requests made.
std::mutex persistent_mutex;
auto& persistent_peers =
    *new absl::flat_hash_map<MPI_Request, int>;  // Programs call MPI after static objects have gone.

int precede(MPI_Comm comm, int peer) {
  if (hooked == nullptr || comm == hooked->mailbox()->comm()) return MPI_SUCCESS;
  runtime::end_bursts();
  if (peer < 0 || CausalOrder::thread_is_meeting()) return MPI_SUCCESS;
  return guarded([&] { hooked->precede_message([&] { return open_mpi::world_rank(comm, peer); }); });
}

void note_mode(mca_pml_base_send_mode_t mode, MPI_Comm comm) {
  if (mode == MCA_PML_BASE_SEND_SYNCHRONOUS && hooked != nullptr && comm != hooked->mailbox()->comm())
    open_mpi::note_synchronous_send();
}

template <auto kSend, typename... Rest>
int send(const void* buffer, size_t count, MPI_Datatype type, int peer, int tag, mca_pml_base_send_mode_t mode,
         MPI_Comm comm, Rest... rest) {
  note_mode(mode, comm);
  const int code = precede(comm, peer);
  return code != MPI_SUCCESS ? code : (stock.*kSend)(buffer, count, type, peer, tag, mode, comm, rest...);
}

template <auto kReceive, typename Last>
int receive(void* buffer, size_t count, MPI_Datatype type, int peer, int tag, MPI_Comm comm, Last last) {
  const int code = precede(comm, peer);
  return code != MPI_SUCCESS ? code : (stock.*kReceive)(buffer, count, type, peer, tag, comm, last);
}

template <auto kReceive, typename Last>
int receive_probed(void* buffer, size_t count, MPI_Datatype type, MPI_Message* message, Last last) {
  const int code = precede((*message)->comm, (*message)->peer);
  return code != MPI_SUCCESS ? code : (stock.*kReceive)(buffer, count, type, message, last);
}

int start(size_t count, MPI_Request* requests) {
  for (MPI_Request request : std::span(requests, count)) {
    std::unique_lock lock(persistent_mutex);
    const auto known = persistent_peers.find(request);
    const int peer = known == persistent_peers.end() ? -1 : known->second;
    lock.unlock();
    if (const int code = precede(request->req_mpi_object.comm, peer); code != MPI_SUCCESS) return code;
  }
  const std::vector<MPI_Request> before(requests, requests + count);
  const int code = stock.pml_start(count, requests);
  for (size_t i = 0; i < count; ++i) {
    if (requests[i] == before[i]) continue;  // Else a send that is still in flight has been given a new object.
    const std::lock_guard lock(persistent_mutex);
    const int peer = persistent_peers[before[i]];
    persistent_peers[requests[i]] = peer;
    requests[i]->req_start = start;
  }
  return code;
}

int note_persistent(int code, MPI_Request request, int peer) {
  return code != MPI_SUCCESS ? code : guarded([&] {
    const std::lock_guard lock(persistent_mutex);
    persistent_peers[request] = peer;
    request->req_start = start;
  });
}

int prepare_send(const void* buffer, size_t count, MPI_Datatype type, int peer, int tag, mca_pml_base_send_mode_t mode,
                 MPI_Comm comm, MPI_Request* request) {
  note_mode(mode, comm);
  const int code = stock.pml_isend_init(buffer, count, type, peer, tag, mode, comm, request);
  return note_persistent(code, *request, peer);
}

int prepare_receive(void* buffer, size_t count, MPI_Datatype type, int peer, int tag, MPI_Comm comm,
                    MPI_Request* request) {
  const int code = stock.pml_irecv_init(buffer, count, type, peer, tag, comm, request);
  return note_persistent(code, *request, peer);
}

}  // namespace

MessageHook::MessageHook(Job& job) {
  if (!job.cluster().spans_nodes()) return;
  hooked = &job.cluster();
  stock = mca_pml;
  mca_pml.pml_send = send<&mca_pml_base_module_t::pml_send>;
  mca_pml.pml_isend = send<&mca_pml_base_module_t::pml_isend, MPI_Request*>;
  mca_pml.pml_recv = receive<&mca_pml_base_module_t::pml_recv>;
  mca_pml.pml_irecv = receive<&mca_pml_base_module_t::pml_irecv>;
  mca_pml.pml_mrecv = receive_probed<&mca_pml_base_module_t::pml_mrecv>;
  mca_pml.pml_imrecv = receive_probed<&mca_pml_base_module_t::pml_imrecv>;
  mca_pml.pml_isend_init = prepare_send;
  mca_pml.pml_irecv_init = prepare_receive;
}

MessageHook::~MessageHook() {
  if (std::exchange(hooked, nullptr) != nullptr) mca_pml = stock;
}

}  // namespace pmembb
