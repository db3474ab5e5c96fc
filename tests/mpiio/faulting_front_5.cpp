// The faulting device as a component of Open MPI 5's accelerator framework, for jobs with --mca accelerator faulting.

#include <cstdlib>

#include "ompi/open_mpi.hpp"
#include "tests/mpiio/faulting_memory.hpp"

namespace pmembb::test {
namespace {

using Stream = FaultingMemory::Stream;

struct Event {
  Stream* stream = nullptr;
  uint64_t copies = 0;
  bool asked = false;
};

FaultingMemory& device() { return FaultingMemory::instance(); }

int check_address(const void* address, int* device_id, uint64_t* flags) {
  const auto allocation = device().look_up(address);
  *device_id = allocation ? 0 : MCA_ACCELERATOR_NO_DEVICE_ID;
  *flags = allocation && allocation->managed ? MCA_ACCELERATOR_FLAGS_UNIFIED_MEMORY : 0;
  return allocation ? 1 : 0;
}

int create_stream(int /*device_id*/, opal_accelerator_stream_t** stream) {
  *stream = OBJ_NEW(opal_accelerator_stream_t);
  (*stream)->stream = new Stream;
  return OPAL_SUCCESS;
}

int create_event(int /*device_id*/, opal_accelerator_event_t** event) {
  *event = OBJ_NEW(opal_accelerator_event_t);
  (*event)->event = new Event;
  return OPAL_SUCCESS;
}

int record_event(int /*device_id*/, opal_accelerator_event_t* event, opal_accelerator_stream_t* given) {
  auto* stream = static_cast<Stream*>(given->stream);
  *static_cast<Event*>(event->event) = {stream, stream->done + stream->queue.size()};
  return OPAL_SUCCESS;
}

int query_event(int /*device_id*/, opal_accelerator_event_t* given) {
  Event& event = *static_cast<Event*>(given->event);
  if (!std::exchange(event.asked, true)) return OPAL_ERR_RESOURCE_BUSY;
  if (event.stream != nullptr) device().run(*event.stream, event.copies);
  return OPAL_SUCCESS;
}

int start_copy(int /*target_id*/, int /*source_id*/, void* target, const void* source, size_t size,
               opal_accelerator_stream_t* stream, opal_accelerator_transfer_type_t /*type*/) {
  return device().start(*static_cast<Stream*>(stream->stream), target, source, size) ? OPAL_SUCCESS : OPAL_ERROR;
}

int copy_now(int /*target_id*/, int /*source_id*/, void* target, const void* source, size_t size,
             opal_accelerator_transfer_type_t /*type*/) {
  return device().copy_now(target, source, size) ? OPAL_SUCCESS : OPAL_ERROR;
}

int address_range(int /*device_id*/, const void* address, void** first, size_t* size) {
  return device().find_range(address, first, size) ? OPAL_SUCCESS : OPAL_ERROR;
}

int pin(int /*device_id*/, void* /*memory*/, size_t /*size*/) {
  device().note_pinning();
  return OPAL_SUCCESS;
}

constexpr auto kLacking = [](auto...) -> int { return OPAL_ERR_NOT_IMPLEMENTED; };

opal_accelerator_base_module_t module{
    .check_addr = check_address,
    .create_stream = create_stream,
    .create_event = create_event,
    .record_event = record_event,
    .query_event = query_event,
    .mem_copy_async = start_copy,
    .mem_copy = copy_now,
    .mem_move = kLacking,
    .mem_alloc = kLacking,
    .mem_release = kLacking,
    .get_address_range = address_range,
    .host_register = pin,
    .host_unregister = [](auto...) -> int { return OPAL_SUCCESS; },
    .get_device = kLacking,
    .get_device_pci_attr = kLacking,
    .device_can_access_peer = kLacking,
    .get_buffer_id = kLacking,
};

// Every job of the build finds this component, and Open MPI would prefer it to none.
opal_accelerator_base_module_t* offer_if_named() {
  const char* named = std::getenv("OMPI_MCA_accelerator");
  return named != nullptr && std::string_view(named) == "faulting" ? &module : nullptr;
}

}  // namespace
}  // namespace pmembb::test

extern "C" __attribute__((visibility("default")))
const opal_accelerator_base_component_t mca_accelerator_faulting_component{
    .base_version = {OPAL_ACCELERATOR_BASE_VERSION_1_0_0, .mca_component_name = "faulting"},
    .accelerator_init = pmembb::test::offer_if_named,
    .accelerator_finalize = [](auto...) {},
};

pmembb::test::FaultingDevice* attach_faulting_device() { return &pmembb::test::device(); }
