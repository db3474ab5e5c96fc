#include "ompi/message_hook.hpp"

#include <absl/container/flat_hash_map.h>

#include "mpiio/errors.hpp"
#include "ompi/open_mpi.hpp"

namespace pmembb {
namespace {

Cluster* hooked = nullptr;
mca_pml_base_module_t stock;

// Open MPI reuses request objects, so this does not grow with the number of requests made.
std::mutex persistent_mutex;
absl::flat_hash_map<MPI_Request, int> persistent_peers;

int precede(MPI_Comm comm, int peer) {
  if (hooked == nullptr || comm == hooked->mailbox()->comm() || peer < 0) return MPI_SUCCESS;
  return guarded([&] {
    hooked->mailbox()->poll(true);  // What this rank has been told must reach its node before the message does.
    if (!hooked->gossip()->has_begun()) return;
    const int rank = open_mpi::world_rank(comm, peer);
    if (rank >= 0 && hooked->node_of(rank) != hooked->node()) hooked->gossip()->precede_message(rank);
  });
}

template <auto kSend, typename... Rest>
int send(const void* buffer, size_t count, MPI_Datatype type, int peer, int tag, mca_pml_base_send_mode_t mode,
         MPI_Comm comm, Rest... rest) {
  const int code = precede(comm, peer);
  return code != MPI_SUCCESS ? code : (stock.*kSend)(buffer, count, type, peer, tag, mode, comm, rest...);
}

int start(size_t count, MPI_Request* requests) {
  for (MPI_Request request : std::span(requests, count)) {
    std::unique_lock lock(persistent_mutex);
    const auto known = persistent_peers.find(request);
    const int peer = known == persistent_peers.end() ? -1 : known->second;
    lock.unlock();
    if (const int code = peer < 0 ? MPI_SUCCESS : precede(request->req_mpi_object.comm, peer); code != MPI_SUCCESS)
      return code;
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

int prepare_send(const void* buffer, size_t count, MPI_Datatype type, int peer, int tag, mca_pml_base_send_mode_t mode,
                 MPI_Comm comm, MPI_Request* request) {
  const int code = stock.pml_isend_init(buffer, count, type, peer, tag, mode, comm, request);
  return code != MPI_SUCCESS ? code : guarded([&] {
    const std::lock_guard lock(persistent_mutex);
    persistent_peers[*request] = peer;
    (*request)->req_start = start;
  });
}

int prepare_receive(void* buffer, size_t count, MPI_Datatype type, int peer, int tag, MPI_Comm comm,
                    MPI_Request* request) {
  const int code = stock.pml_irecv_init(buffer, count, type, peer, tag, comm, request);
  const std::lock_guard lock(persistent_mutex);
  if (code == MPI_SUCCESS) persistent_peers.erase(*request);  // Its object may have served a send before.
  return code;
}

}  // namespace

MessageHook::MessageHook(Cluster& cluster) {
  if (!cluster.spans_nodes()) return;
  hooked = &cluster;
  stock = mca_pml;
  mca_pml.pml_send = send<&mca_pml_base_module_t::pml_send>;
  mca_pml.pml_isend = send<&mca_pml_base_module_t::pml_isend, MPI_Request*>;
  mca_pml.pml_isend_init = prepare_send;
  mca_pml.pml_irecv_init = prepare_receive;
}

MessageHook::~MessageHook() {
  if (std::exchange(hooked, nullptr) != nullptr) mca_pml = stock;
}

int MessageHook::barrier(MPI_Comm comm) {
  return guarded([&] {
    Gossip::Summary summary = hooked != nullptr ? hooked->gossip()->summary() : Gossip::Summary{};
    check(comm->c_coll->coll_allreduce(MPI_IN_PLACE, summary.data(), summary.size(), MPI_UINT64_T, MPI_MAX, comm,
                                       comm->c_coll->coll_allreduce_module));
    if (hooked != nullptr) hooked->gossip()->conclude(summary, comm);
  });
}

}  // namespace pmembb
