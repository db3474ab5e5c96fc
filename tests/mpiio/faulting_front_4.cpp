// The faulting device as the CUDA support of an Open MPI 4.1 that was built without any.

#include <cstdlib>

#include "ompi/open_mpi.hpp"
#include "tests/mpiio/faulting_memory.hpp"

using pmembb::test::FaultingMemory;

#pragma GCC visibility push(default)
extern "C" {

bool opal_cuda_check_one_buf(char* address, opal_convertor_t* convertor) {
  const auto allocation = FaultingMemory::instance().look_up(address);
  if (allocation && allocation->managed) convertor->flags |= CONVERTOR_CUDA_UNIFIED;
  return allocation.has_value();
}

void* opal_cuda_memcpy_sync(void* target, const void* source, size_t size) {
  if (!FaultingMemory::instance().copy_now(target, source, size)) std::abort();
  return target;
}

int mca_common_cuda_get_address_range(void* first, size_t* size, void* address) {
  return FaultingMemory::instance().find_range(address, static_cast<void**>(first), size) ? OPAL_SUCCESS : OPAL_ERROR;
}

void mca_common_cuda_register(void* /*memory*/, size_t /*size*/, char* /*owner*/) {
  FaultingMemory::instance().note_pinning();
}
}
#pragma GCC visibility pop

pmembb::test::FaultingDevice* attach_faulting_device() {
  if (opal_built_with_cuda_support) return nullptr;  // Open MPI's own functions come first.
  opal_cuda_support = true;
  return &FaultingMemory::instance();
}
