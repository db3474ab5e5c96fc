#include "ompi/device_buffers.hpp"

#include <mutex>

#include "ompi/accelerator.hpp"
#include "ompi/open_mpi.hpp"
#include "ompi/own_memory.hpp"

namespace pmembb::device_buffers {
namespace {

OwnMemory own_memory;

// Asking the driver can take longer than a small write.
bool copies(const std::byte* piece, uint64_t length) {
  return !own_memory.contains(piece) && accelerator->copies(piece, length);
}

// Only with MPI_BOTTOM does the standard let a datatype's pieces lie in several objects, and then each is looked up in
// its turn. Other programs that do so are served too, if their lowest or their highest byte is on the device.
bool may_need_device(const Handle::Access& access) {
  const auto& [buffer, count, type, unused] = access.memory;
  const opal_datatype_t& shape = type->super;
  if (count == 0 || shape.size == 0) return false;
  if (access.plain) return copies(access.plain->data(), access.plain->size());
  if (buffer == MPI_BOTTOM) return true;
  const auto at = [&](ptrdiff_t offset) { return static_cast<const std::byte*>(access.memory.buffer) + offset; };
  const ptrdiff_t last = static_cast<ptrdiff_t>(count - 1) * (shape.ub - shape.lb);
  return copies(at(shape.true_lb + std::min<ptrdiff_t>(last, 0)), 1) ||
         copies(at(shape.true_ub - 1 + std::max<ptrdiff_t>(last, 0)), 1);
}

}  // namespace

void start() {
  static std::once_flag once;
  std::call_once(once, [] {
    auto found = open_mpi::find_accelerator();
    if (found) own_memory = OwnMemory::find();
    accelerator = found.release();
  });
}

void recognise(Handle::Access& access) {
  if (!may_need_device(access)) return;
  access.memory.accelerator = accelerator;
  access.plain.reset();
}

}  // namespace pmembb::device_buffers
