#include "ompi/runtime.hpp"

#include "fcoll/claim.hpp"
#include "fcoll/finish.hpp"
#include "fcoll/report.hpp"
#include "mpiio/errors.hpp"
#include "ompi/message_hook.hpp"
#include "ompi/progress_hook.hpp"

namespace pmembb::runtime {
namespace {

struct ReleaseHandler {
  void operator()(MPI_Errhandler handler) const { OBJ_RELEASE(handler); }
};

struct Runtime {
  Runtime(Communicator world, const Settings& settings)
      : job(std::move(world), settings, ProgressHook::completed,
            settings.path.empty() ? "the default of io_pmembb_path" : "io_pmembb_path"),
        progress(job.cluster().mailbox()),
        messages(job.cluster()) {}

  // A drain at the end of the job reports to the error handler that its file had last.
  void remember_handler(const Handle& handle, MPI_Errhandler handler) {
    handlers.erase(handle.file_id());
    if (!is_programs_own(handler) || !FileLog::find(job.pool(), handle.file_id())) return;
    OBJ_RETAIN(handler);
    handlers[handle.file_id()].reset(handler);
  }

  Job job;
  ProgressHook progress;
  MessageHook messages;
  std::mutex mutex;
  std::map<Handle*, std::unique_ptr<Handle>> handles;
  std::map<FileId, std::unique_ptr<ompi_errhandler_t, ReleaseHandler>> handlers;
};

// Never destroyed by exit: a program that leaves without MPI_Finalize is, to its logs, one that has died.
Runtime* running = nullptr;
std::optional<Error> unusable_settings;
std::array<uint64_t, kCounterCount> final_totals{};

Settings read_parameters() {
  Settings settings;
  for (size_t index = 0; const Setting& setting : setting_table()) {
    const char* text = parameter_texts()[index++];
    if (text != nullptr) setting.assign(setting.parameter(), text, settings);
  }
  return settings;
}

void end() {
  std::vector<FailedDrain> failures;
  for (auto& [address, handle] : running->handles) {
    if (auto failure = failure_of([&] { handle->abandon(); })) failures.push_back({handle->file_id(), *failure});
    running->remember_handler(*handle, handle->owner()->error_handler);
    handle->owner()->f_io_selected_data = nullptr;
  }
  std::ranges::move(finish(running->job), std::back_inserter(failures));
  running->handles.clear();
  std::fputs(report(running->job).c_str(), stderr);

  std::optional<Error> unhandled;
  for (auto& [file, error] : failures) {
    error.tell();
    const auto known = running->handlers.find(file);
    MPI_Errhandler handler = known != running->handlers.end() ? known->second.get() : MPI_FILE_NULL->error_handler;
    if (!raise_error(handler, MPI_FILE_NULL, error, "MPI_Finalize")) unhandled = error;
  }
  uint64_t nothing = 0;
  running->job.cluster().world().reduce({&nothing, 1}, MPI_MAX);  // Every rank has had its say.
  if (unhandled) abort_job(*unhandled);
  for (size_t counter = 0; counter < kCounterCount; ++counter) final_totals[counter] = total(Counter{counter});
  delete std::exchange(running, nullptr);
}

// Attributes of MPI_COMM_SELF go first in MPI_Finalize, the oldest last. So this runs after libraries have closed
// their files, and while communication still works.
int end_with_job(MPI_Comm /*comm*/, int /*key*/, void* /*value*/, void* /*state*/) {
  if (auto failure = failure_of(end)) {
    failure->worth_telling().tell();
    abort_job(*failure);
  }
  return MPI_SUCCESS;
}

}  // namespace

std::vector<char*>& parameter_texts() {
  static auto& texts = *new std::vector<char*>(setting_table().size());  // Open MPI writes to it as it shuts down.
  return texts;
}

void start() {
  Settings settings;
  Communicator world = Communicator::split(MPI_COMM_WORLD);
  auto failure = failure_of([&] { world.share_failure(failure_of([&] { settings = read_parameters(); })); });
  // Nodes may have parameter files of their own, but must agree on whatever decides who communicates.
  std::array<uint64_t, 3> any{static_cast<uint64_t>(settings.report), settings.require_rdma,
                              failure || !settings.path.empty() || settings.size != 0};
  world.reduce(any, MPI_MAX);
  settings.report = static_cast<ReportFormat>(any[0]);
  settings.require_rdma = any[1] != 0;
  const bool may_do_without = any[2] == 0;
  if (!failure) failure = failure_of([&] { running = new Runtime(std::move(world), settings); });
  if (failure) {
    failure->tell();
    if (settings.require_rdma) {
      PMPI_Barrier(MPI_COMM_WORLD);
      abort_job(*failure);
    }
    if (!may_do_without) unusable_settings = failure;
    return;
  }
  Job& job = running->job;
  if (job.cluster().ranks_on(job.cluster().node()).front() == job.cluster().world().rank()) reclaim_empty_logs(job);
  int key = MPI_KEYVAL_INVALID;
  check(PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, end_with_job, &key, nullptr));
  check(PMPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr));
}

Job* job() {
  if (unusable_settings) throw Error(*unusable_settings);
  return running != nullptr ? &running->job : nullptr;
}

Handle* keep(std::unique_ptr<Handle> handle) {
  const std::lock_guard lock(running->mutex);
  Handle* address = handle.get();
  running->handles.emplace(address, std::move(handle));
  return address;
}

void close(MPI_File file) {
  Handle* handle = handle_of(file);
  if (handle == nullptr) return;
  auto failure = failure_of([&] { handle->close(); });
  const bool lost_checkpoint = failure && handle->drains_at_close();
  if (failure) failure->tell();
  if (failure && !raise_error(file->error_handler, file, *failure, "MPI_File_close") && lost_checkpoint)
    abort_job(*failure);
  std::unique_lock lock(running->mutex);
  running->remember_handler(*handle, file->error_handler);
  const auto last = running->handles.extract(handle);
  lock.unlock();
}

uint64_t total(Counter counter) {
  return running != nullptr ? running->job.files().total(counter) : final_totals[counter];
}

}  // namespace pmembb::runtime
