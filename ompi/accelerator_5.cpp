// Open MPI 5.0 reaches devices through its accelerator framework, which has components for CUDA and ROCm.

#include "ompi/accelerator.hpp"
#include "ompi/open_mpi.hpp"

// So that Open MPI 4.1 can load this build far enough for it to refuse.
#pragma weak opal_accelerator
#pragma weak opal_accelerator_base_selected_component

namespace pmembb::open_mpi {
namespace {

constexpr int kAnyDevice = MCA_ACCELERATOR_NO_DEVICE_ID;

const char* accelerator_name() { return opal_accelerator_base_selected_component.base_version.mca_component_name; }

void check_device(int code, const char* action) {
  if (code == OPAL_SUCCESS) return;
  throw Error(Cause::kIo, "Open MPI's accelerator {} cannot {} for a buffer in device memory (error {})",
              quote(accelerator_name()), action, code)
      .worth_telling();
}

struct ReleaseObject {
  template <typename Object>
  void operator()(Object* object) const {
    OBJ_RELEASE(object);
  }
};

template <typename Object>
std::unique_ptr<Object, ReleaseObject> created(int (*create)(int, Object**), const char* action) {
  Object* object = nullptr;
  check_device(create(kAnyDevice, &object), action);
  return std::unique_ptr<Object, ReleaseObject>(object);
}

class Stream : public Accelerator::Queue {
 public:
  explicit Stream(size_t markers) : stream_(created(opal_accelerator.create_stream, "create a stream")) {
    while (events_.size() < markers) events_.push_back(created(opal_accelerator.create_event, "create an event"));
  }

  void copy(std::byte* target, const std::byte* source, uint64_t bytes) override {
    check_device(opal_accelerator.mem_copy_async(kAnyDevice, kAnyDevice, target, source, bytes, stream_.get(),
                                                 MCA_ACCELERATOR_TRANSFER_UNSPEC),
                 "start a copy");
  }

  void mark(size_t marker) override {
    check_device(opal_accelerator.record_event(kAnyDevice, events_[marker].get(), stream_.get()), "record an event");
  }

  bool reached(size_t marker) override {
    const int code = opal_accelerator.query_event(kAnyDevice, events_[marker].get());
    if (code == OPAL_ERR_RESOURCE_BUSY) return false;
    check_device(code, "finish a copy");
    return true;
  }

 private:
  const std::unique_ptr<opal_accelerator_stream_t, ReleaseObject> stream_;
  std::vector<std::unique_ptr<opal_accelerator_event_t, ReleaseObject>> events_;
};

class FrameworkAccelerator : public Accelerator {
 public:
  // As in all of Open MPI, an address that the component fails on is the host's. CUDA's fails on every address once
  // its driver has shut down, and where the driver is only a stub.
  Kind kind_of(const std::byte* address) override {
    int device = kAnyDevice;
    uint64_t flags = 0;
    if (opal_accelerator.check_addr(address, &device, &flags) <= 0) return Kind::kHost;
    return (flags & MCA_ACCELERATOR_FLAGS_UNIFIED_MEMORY) != 0 ? Kind::kManaged : Kind::kDevice;
  }

  std::span<std::byte> allocation_of(std::byte* address) override {
    void* first = nullptr;
    size_t size = 0;
    if (opal_accelerator.get_address_range(kAnyDevice, address, &first, &size) != OPAL_SUCCESS) return {};
    return {static_cast<std::byte*>(first), size};
  }

  void pin(std::span<std::byte> memory) override {
    opal_accelerator.host_register(kAnyDevice, memory.data(), memory.size());
  }

  std::unique_ptr<Queue> make_queue(size_t markers) override { return std::make_unique<Stream>(markers); }
};

}  // namespace

std::unique_ptr<Accelerator> find_accelerator() {
  if (std::string_view(accelerator_name()) == "null") return nullptr;
  return std::make_unique<FrameworkAccelerator>();
}

}  // namespace pmembb::open_mpi
