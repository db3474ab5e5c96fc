#pragma once

#include <memory>
#include <string_view>

#include "rma/mailbox.hpp"
#include "rma/pool_access.hpp"

namespace pmembb {

// Reaches the pool that a rank has mapped. Thread-safe where MPI is.
class Transport {
 public:
  virtual ~Transport() = default;

  // "rdma", "software" or "messages". Only the first works while the target is outside MPI.
  virtual std::string_view name() const = 0;

  virtual void get(int rank, const PoolAccess& access, void* target) = 0;
  // Waits for this thread's reads from `rank`.
  virtual void wait(int rank) = 0;
};

// A window over the pools, read with MPI_Get. Collective, as is its destruction. `leaders` has, for each rank, the
// lowest one on its node. Null, on every rank, if no window can be made.
std::unique_ptr<Transport> make_window(const Communicator& world, Pool& pool, std::vector<int> leaders, bool has_nics);

// The same service through the mailbox, for jobs without a window.
std::unique_ptr<Transport> make_message_transport(Mailbox& mailbox);

}  // namespace pmembb
