// The entry points of MPI-IO: a few operations, crossed with the ways to position and to complete them.

#include "ompi/module.hpp"

#include "mpiio/errors.hpp"
#include "mpiio/open.hpp"
#include "ompi/device_buffers.hpp"
#include "ompi/runtime.hpp"

namespace pmembb {
namespace {

using enum Handle::Direction;
using enum Handle::Pointer;

thread_local int open_result = MPI_SUCCESS;

template <typename Work>
int with(MPI_File file, Work&& work) {
  const Bursts::Inside inside;
  ServedFile* served = runtime::served_file(file);
  return served == nullptr ? MPI_ERR_FILE : guarded([&] { work(served->handle()); });
}

void set_count(MPI_Status* status, uint64_t bytes) {
  if (status == MPI_STATUS_IGNORE) return;
  status->_ucount = bytes;
  status->_cancelled = 0;
}

// The ways to complete an access. Each has the last parameters of its entry points.
void independent(Handle& handle, const Handle::Access& access, MPI_Status* status) {
  set_count(status, 0);
  set_count(status, handle.access(access));
}

void collective(Handle& handle, const Handle::Access& access, MPI_Status* status) {
  set_count(status, 0);
  set_count(status, handle.access_together(access));
}

void split(Handle& handle, const Handle::Access& access) { handle.begin_split(access); }

// An access takes as long as a copy, so it is done at once. A collective one may not wait for the other ranks here, and
// has no need to.
void nonblocking(Handle& handle, const Handle::Access& access, MPI_Request* request) {
  const auto query = [](void* bytes, MPI_Status* status) {
    set_count(status, reinterpret_cast<uintptr_t>(bytes));
    return status->MPI_ERROR = MPI_SUCCESS;
  };
  const auto nothing = [](auto...) { return MPI_SUCCESS; };
  *request = MPI_REQUEST_NULL;
  check(PMPI_Grequest_start(query, nothing, nothing, reinterpret_cast<void*>(handle.access(access)), request));
  check(PMPI_Grequest_complete(*request));
}

// The remaining parameters are deduced from the module's slot.
template <Handle::Direction kDirection, auto kComplete, Handle::Pointer kPointer = kExplicit, typename Buffer,
          typename... Last>
int at(MPI_File file, MPI_Offset offset, Buffer buffer, int count, MPI_Datatype type, Last... last) {
  Handle::Access access{kDirection, kPointer, offset, {const_cast<void*>(buffer), static_cast<uint64_t>(count), type}};
  if (ompi_datatype_is_contiguous_memory_layout(type, count) != 0) {
    auto* first = reinterpret_cast<std::byte*>(reinterpret_cast<intptr_t>(buffer) + type->super.true_lb);
    access.plain.emplace(first, count * type->super.size);
  }
  if (device_buffers::accelerator != nullptr) device_buffers::recognise(access);
  return with(file, [&](Handle& handle) { kComplete(handle, access, last...); });
}

template <Handle::Pointer kPointer, Handle::Direction kDirection, auto kComplete, typename Buffer, typename... Last>
int by(MPI_File file, Buffer buffer, int count, MPI_Datatype type, Last... last) {
  return at<kDirection, kComplete, kPointer>(file, 0, buffer, count, type, last...);
}

template <typename Buffer>
int end_split(MPI_File file, Buffer /*buffer*/, MPI_Status* status) {
  return with(file, [&](Handle& handle) { set_count(status, handle.end_split()); });
}

template <auto kMethod, typename... Arguments>
int call(MPI_File file, Arguments... arguments) {
  return with(file, [&](Handle& handle) { (handle.*kMethod)(arguments...); });
}

template <auto kMethod, typename Result>
int get(MPI_File file, Result* result) {
  return with(file, [&](Handle& handle) { *result = (handle.*kMethod)(); });
}

template <auto kMethod, typename Argument, typename Result>
int get_for(MPI_File file, Argument argument, Result* result) {
  return with(file, [&](Handle& handle) { *result = (handle.*kMethod)(argument); });
}

open_mpi::InfoText on_info(opal_infosubscriber_t* subscriber, open_mpi::InfoText key, open_mpi::InfoText value) {
  const char* in_force = nullptr;
  // There is no handle yet while the keys are being subscribed to.
  const auto file = reinterpret_cast<MPI_File>(subscriber);
  with(file, [&](Handle&) { in_force = runtime::served_file(file)->set_info(key, value); });
  return const_cast<open_mpi::InfoText>(in_force);
}

int set_view(MPI_File file, MPI_Offset displacement, MPI_Datatype etype, MPI_Datatype filetype,
             const char* representation, opal_info_t* info) {
  return with(file, [&](Handle& handle) {
    handle.set_view(displacement, etype, filetype, representation, open_mpi::entries_of(info));
  });
}

const mca_io_base_module_2_0_0_t kModule{
    .io_module_file_open = [](auto...) { return open_result; },
    .io_module_file_close = [](MPI_File file) { return guarded([&] { runtime::close(file); }); },
    .io_module_file_set_size = call<&Handle::set_size>,
    .io_module_file_preallocate = call<&Handle::preallocate>,
    .io_module_file_get_size = get<&Handle::size>,
    .io_module_file_get_amode = get<&Handle::access_mode>,
    .io_module_file_set_view = set_view,
    .io_module_file_get_view = call<&Handle::get_view>,
    .io_module_file_read_at = at<kRead, independent>,
    .io_module_file_read_at_all = at<kRead, collective>,
    .io_module_file_write_at = at<kWrite, independent>,
    .io_module_file_write_at_all = at<kWrite, collective>,
    .io_module_file_iread_at = at<kRead, nonblocking>,
    .io_module_file_iwrite_at = at<kWrite, nonblocking>,
    .io_module_file_iread_at_all = at<kRead, nonblocking>,
    .io_module_file_iwrite_at_all = at<kWrite, nonblocking>,
    .io_module_file_read = by<kIndividual, kRead, independent>,
    .io_module_file_read_all = by<kIndividual, kRead, collective>,
    .io_module_file_write = by<kIndividual, kWrite, independent>,
    .io_module_file_write_all = by<kIndividual, kWrite, collective>,
    .io_module_file_iread = by<kIndividual, kRead, nonblocking>,
    .io_module_file_iwrite = by<kIndividual, kWrite, nonblocking>,
    .io_module_file_iread_all = by<kIndividual, kRead, nonblocking>,
    .io_module_file_iwrite_all = by<kIndividual, kWrite, nonblocking>,
    .io_module_file_seek = call<&Handle::seek>,
    .io_module_file_get_position = get<&Handle::position>,
    .io_module_file_get_byte_offset = get_for<&Handle::byte_offset>,
    .io_module_file_read_shared = by<kShared, kRead, independent>,
    .io_module_file_write_shared = by<kShared, kWrite, independent>,
    .io_module_file_iread_shared = by<kShared, kRead, nonblocking>,
    .io_module_file_iwrite_shared = by<kShared, kWrite, nonblocking>,
    .io_module_file_read_ordered = by<kShared, kRead, collective>,
    .io_module_file_write_ordered = by<kShared, kWrite, collective>,
    .io_module_file_seek_shared = call<&Handle::seek_shared>,
    .io_module_file_get_position_shared = get<&Handle::shared_position>,
    .io_module_file_read_at_all_begin = at<kRead, split>,
    .io_module_file_read_at_all_end = end_split,
    .io_module_file_write_at_all_begin = at<kWrite, split>,
    .io_module_file_write_at_all_end = end_split,
    .io_module_file_read_all_begin = by<kIndividual, kRead, split>,
    .io_module_file_read_all_end = end_split,
    .io_module_file_write_all_begin = by<kIndividual, kWrite, split>,
    .io_module_file_write_all_end = end_split,
    .io_module_file_read_ordered_begin = by<kShared, kRead, split>,
    .io_module_file_read_ordered_end = end_split,
    .io_module_file_write_ordered_begin = by<kShared, kWrite, split>,
    .io_module_file_write_ordered_end = end_split,
    .io_module_file_get_type_extent = get_for<&Handle::type_extent>,
    .io_module_file_set_atomicity = call<&Handle::set_atomicity>,
    .io_module_file_get_atomicity = get<&Handle::atomicity>,
    .io_module_file_sync = call<&Handle::sync>,
};

}  // namespace

const mca_io_base_module_2_0_0_t* query_file(MPI_File file, mca_io_base_file_t** data, int* priority) {
  ServedFile* served = nullptr;
  open_result = guarded([&] {
    const Bursts::Inside inside;
    auto handle = open(runtime::job(), {file->f_comm, file->f_filename, file->f_amode,
                                        open_mpi::entries_of(file->super.s_info), open_mpi::within_job(file->f_comm)});
    if (!handle) return open_mpi::load_stock_components();
    device_buffers::start();
    served = runtime::keep(std::make_unique<ServedFile>(file, std::move(handle), on_info));
  });
  *data = reinterpret_cast<mca_io_base_file_t*>(served);
  *priority = 100;
  return served == nullptr && open_result == MPI_SUCCESS ? nullptr : &kModule;
}

}  // namespace pmembb
