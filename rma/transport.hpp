#pragma once

#include <memory>
#include <string_view>

#include "logstore/pool/pool.hpp"
#include "rma/mailbox.hpp"

namespace pmembb {

// Reaches the pool that a rank has mapped. Thread-safe where MPI is.
class Transport {
 public:
  virtual ~Transport() = default;

  // "rdma", "software" or "messages". Only the first works while the target is outside MPI.
  virtual std::string_view name() const = 0;

  virtual void get(int rank, LogOffset offset, void* target, size_t size) = 0;
  // Waits for this thread's reads from `rank`.
  virtual void wait(int rank) = 0;
  // Atomic towards other calls of this for the same rank, but not towards that node's processors.
  virtual uint64_t fetch_add(int rank, LogOffset offset, int64_t amount) = 0;
};

// A window over the pools, read with MPI_Get. Collective, as is its destruction. `leaders` has, for each rank, the
// lowest one on its node. Null, on every rank, if no window can be made.
std::unique_ptr<Transport> make_window(const Communicator& world, Pool& pool, std::vector<int> leaders, bool has_nics);

// The same service through the mailbox, for jobs without a window.
std::unique_ptr<Transport> make_message_transport(Mailbox& mailbox, Pool& pool);

}  // namespace pmembb
