// Open MPI 4.1 knows only CUDA, and has these functions only if it was built with it. They are looked up at run time,
// so that one build of pmembb serves both kinds. The last two come with whichever transport has started CUDA.

#include <dlfcn.h>

#include "ompi/accelerator.hpp"
#include "ompi/open_mpi.hpp"

namespace pmembb::open_mpi {
namespace {

template <typename Function>
Function* function_named(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

struct CudaFunctions {
  using Check = bool(const void* address, opal_convertor_t* flags);
  using Copy = void*(void* target, const void* source, size_t bytes);
  using Range = int(void* first, size_t* size, void* address);
  using Pin = void(void* memory, size_t size, const char* owner);

  Check* check = function_named<Check>("opal_cuda_check_one_buf");
  Copy* copy = function_named<Copy>("opal_cuda_memcpy_sync");
  Range* range = function_named<Range>("mca_common_cuda_get_address_range");
  Pin* pin = function_named<Pin>("mca_common_cuda_register");
};

// Open MPI 4.1 has events only for its transports' own fragments, so each copy is done when it returns. A copy that
// fails ends the job, as it does with the stock component.
class BlockingQueue : public Accelerator::Queue {
 public:
  explicit BlockingQueue(CudaFunctions::Copy* copy) : copy_(copy) {}

  void copy(std::byte* target, const std::byte* source, uint64_t bytes) override { copy_(target, source, bytes); }
  void mark(size_t /*marker*/) override {}
  bool reached(size_t /*marker*/) override { return true; }

 private:
  CudaFunctions::Copy* const copy_;
};

class CudaAccelerator : public Accelerator {
 public:
  explicit CudaAccelerator(const CudaFunctions& cuda) : cuda_(cuda) {}

  Kind kind_of(const std::byte* address) override {
    opal_convertor_t convertor;  // Only its flags are used.
    convertor.flags = 0;
    if (!cuda_.check(address, &convertor)) return Kind::kHost;
    return (convertor.flags & CONVERTOR_CUDA_UNIFIED) != 0 ? Kind::kManaged : Kind::kDevice;
  }

  std::span<std::byte> allocation_of(std::byte* address) override {
    std::byte* first = nullptr;
    size_t size = 0;
    if (cuda_.range == nullptr || cuda_.range(&first, &size, address) != OPAL_SUCCESS) return {};
    return {first, size};
  }

  void pin(std::span<std::byte> memory) override {
    if (cuda_.pin != nullptr) cuda_.pin(memory.data(), memory.size(), "pmembb");
  }

  std::unique_ptr<Queue> make_queue(size_t /*markers*/) override { return std::make_unique<BlockingQueue>(cuda_.copy); }

 private:
  const CudaFunctions cuda_;
};

}  // namespace

std::unique_ptr<Accelerator> find_accelerator() {
  if (!opal_cuda_support) return nullptr;
  const CudaFunctions cuda;
  if (cuda.check == nullptr || cuda.copy == nullptr) return nullptr;
  return std::make_unique<CudaAccelerator>(cuda);
}

}  // namespace pmembb::open_mpi
