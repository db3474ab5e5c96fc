#include "ompi/runtime.hpp"

#include <pthread.h>

#include "fcoll/finish.hpp"
#include "fcoll/report.hpp"
#include "mpiio/errors.hpp"
#include "ompi/call_hook.hpp"
#include "ompi/error_handlers.hpp"
#include "ompi/message_hook.hpp"
#include "ompi/parameters.hpp"
#include "ompi/posix_guard.hpp"
#include "ompi/progress_hook.hpp"

namespace pmembb::runtime {
namespace {

struct ReleaseHandler {
  void operator()(MPI_Errhandler handler) const { OBJ_RELEASE(handler); }
};

struct Runtime {
  Runtime(Communicator world, const Settings& settings)
      : job(std::move(world), settings, open_mpi::library(),
            settings.path.empty() ? "the default of io_pmembb_path" : "io_pmembb_path"),
        progress(job.cluster().mailbox()),
        messages(job) {
    job.bursts().before_each([this] { call_hook::install(end_bursts, job.cluster().spans_nodes()); });
  }

  // A drain at the end of the job reports to the error handler that its file had last.
  void remember_handler(const Handle& handle, MPI_Errhandler handler) {
    handlers.erase(handle.file_id());
    if (!is_programs_own(handler) || !handle.has_pending_data()) return;
    OBJ_RETAIN(handler);
    handlers[handle.file_id()].reset(handler);
  }

  Job job;
  ProgressHook progress;
  MessageHook messages;
  std::mutex mutex;
  std::map<ServedFile*, std::unique_ptr<ServedFile>> files;
  std::map<FileId, std::unique_ptr<ompi_errhandler_t, ReleaseHandler>> handlers;
};

// Never destroyed by exit: a program that leaves without MPI_Finalize is, to its deferred logs, one that has died. And
// one may still call MPI while its static objects go.
Runtime* running = nullptr;
const Error* bad_parameter = nullptr;
std::array<uint64_t, kCounterCount> final_totals{};

// Lines for the user, which rank 0 prints once the job has named a file.
struct Notices {
  void print() {
    const std::lock_guard lock(mutex);
    wanted = true;
    for (const std::string& line : std::exchange(lines, {})) warn(line);
  }

  std::mutex mutex;
  std::vector<std::string> lines;
  uint64_t any = 0;  // Whether rank 0 had some.
  bool wanted = false;
};
Notices& notices = *new Notices;

void print_notices_if_any_rank_wants() {
  if (notices.any == 0) return;
  uint64_t wanted = notices.wanted ? 1 : 0;
  Communicator::borrow(MPI_COMM_WORLD).reduce({&wanted, 1}, MPI_MAX);
  if (wanted != 0) notices.print();
}

void end_with_process() {
  if (running_job != nullptr) running_job->bursts().forbid_new();
  end_bursts();
}

// The child would otherwise pass for the rank, and keep a dead job's logs in use.
void forget_in_child() {
  Job* job = std::exchange(running_job, nullptr);
  if (job == nullptr) return;
  posix_guard::stop_serving();
  job->pool().file().close_in_child();
  job->agent().close_in_child();
}

void end() {
  print_notices_if_any_rank_wants();
  if (running == nullptr) return;
  const Bursts::Inside inside;
  std::vector<FailedDrain> failures;
  for (auto& [address, file] : running->files) {
    Handle& handle = file->handle();
    if (auto failure = failure_of([&] { handle.abandon(); })) {
      failures.push_back({handle.file_id(), *failure, handle.program_told()});
    }
    running->remember_handler(handle, file->owner()->error_handler);
    file->owner()->f_io_selected_data = nullptr;
  }
  std::ranges::move(finish(running->job), std::back_inserter(failures));
  running->files.clear();
  running->job.cache().finish();
  std::fputs(report(running->job).c_str(), stderr);

  std::optional<Error> unhandled;
  for (auto& [file, error, program_told] : failures) {
    error.tell();
    const auto known = running->handlers.find(file);
    MPI_Errhandler handler = known != running->handlers.end() ? known->second.get() : MPI_FILE_NULL->error_handler;
    if (!raise_error(handler, MPI_FILE_NULL, error, "MPI_Finalize") && !program_told) unhandled = error;
  }
  running->job.cluster().world().barrier();  // Every rank has had its say.
  if (unhandled) abort_job(*unhandled);
  running->job.background().collect_counts();
  for (size_t counter = 0; counter < kCounterCount; ++counter)
    final_totals[counter] = running->job.files().total(Counter{counter});
  running_job = nullptr;
  posix_guard::stop_serving();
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

void end_bursts_now() {
  if (!Bursts::Inside::now()) guarded([] { running_job->bursts().end_all(); });
}

void start() {
  Settings settings;
  Communicator world = Communicator::split(MPI_COMM_WORLD);
  const bool speaks = world.rank() == 0;
  if (speaks) notices.lines = parameters::complaints();
  auto failure = failure_of([&] { world.share_failure(failure_of([&] { settings = parameters::read(); })); });
  if (failure) bad_parameter = new Error(*failure);  // NOLINT(bugprone-throw-keyword-missing)
  // Nodes may have parameter files of their own, but must agree on whatever decides who communicates.
  std::array<uint64_t, 3> any{static_cast<uint64_t>(settings.report), settings.require_rdma, posix_guard::attach()};
  world.reduce(any, MPI_MAX);
  settings.report = static_cast<ReportFormat>(any[0]);
  settings.require_rdma = any[1] != 0;
  if (!failure) failure = failure_of([&] { running = new Runtime(std::move(world), settings); });
  if (failure && settings.require_rdma) {
    if (speaks && bad_parameter == nullptr) warn(failure->what());
    PMPI_Barrier(MPI_COMM_WORLD);
    abort_job(*failure);
  }
  std::vector<std::string> lines = failure ? std::vector<std::string>() : running->job.notices();
  if (failure && bad_parameter == nullptr)
    lines = {fmt::format("{}. The stock component takes the files", failure->what())};
  if (speaks) notices.lines.insert(notices.lines.end(), lines.begin(), lines.end());
  notices.any = notices.lines.size();
  Communicator::borrow(MPI_COMM_WORLD).reduce({&notices.any, 1}, MPI_MAX);
  if (running != nullptr) {
    finish_for_dead_jobs(running->job);
    running_job = &running->job;
    if (any[2] != 0) running_job->set_guarded(posix_guard::program_has_open);
    posix_guard::serve(*running_job);
    pthread_atfork(nullptr, nullptr, forget_in_child);
    std::atexit(end_with_process);
  }
  int key = MPI_KEYVAL_INVALID;
  check(PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, end_with_job, &key, nullptr));
  check(PMPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr));
}

Job* job() {
  notices.print();
  if (bad_parameter != nullptr) throw Error(*bad_parameter);
  return running_job;
}

ServedFile* keep(std::unique_ptr<ServedFile> file) {
  const std::lock_guard lock(running->mutex);
  ServedFile* address = file.get();
  running->files.emplace(address, std::move(file));
  return address;
}

void close(MPI_File file) {
  ServedFile* served = served_file(file);
  if (served == nullptr) return;
  Handle* handle = &served->handle();
  const Bursts::Inside inside;
  auto failure = failure_of([&] { handle->close(); });
  const bool lost_checkpoint = failure && handle->drains_at_close() && !handle->program_told();
  if (failure) failure->tell();
  if (failure && !raise_error(file->error_handler, file, *failure, "MPI_File_close") && lost_checkpoint)
    abort_job(*failure);
  std::unique_lock lock(running->mutex);
  running->remember_handler(*handle, file->error_handler);
  const auto last = running->files.extract(served);
  lock.unlock();
}

uint64_t total(Counter counter) {
  if (running == nullptr) return final_totals[counter];
  running->job.background().collect_counts();
  return running->job.files().total(counter);
}

}  // namespace pmembb::runtime
