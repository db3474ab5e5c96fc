#include "fcoll/finish.hpp"

#include <thread>

#include "fcoll/chartering.hpp"
#include "fcoll/dead_bursts.hpp"
#include "fcoll/dead_logs.hpp"
#include "fcoll/drain.hpp"
#include "fcoll/empty_logs.hpp"
#include "fcoll/outside_change.hpp"
#include "fcoll/protection.hpp"
#include "logstore/drain/burst_drain.hpp"
#include "logstore/file/deferred_witness.hpp"
#include "logstore/file/witness.hpp"
#include "logstore/log/membership.hpp"

namespace pmembb {
namespace {

bool due(const BufferedFile& file) {
  const auto log = file.log_of_this_job();
  if (!log || log->mode() == DrainMode::kKeep) return false;
  // A job that has only read leaves the drain to another job that is still running.
  const uint64_t owner = log->entry().job;
  const Pool& pool = file.pool();
  return file.real().writable() || (owner == pool.job() ? !pool.locks().has_user(log->name()) : !pool.job_alive(owner));
}

// Where times are coarse, a stranger's change within the same unit would not show. So the job outlasts that unit.
void outlast_modification_time(const BufferedFile& file, const FileLog& log) {
  const uint64_t resolution = file.real().file_system().time_resolution;
  const uint64_t end =
      log.entry().modified + resolution + kSecond / 50;  // The kernel's clock for files may lag a tick.
  const uint64_t now = nanoseconds(CLOCK_REALTIME);
  if (resolution != 0 && now < end)
    std::this_thread::sleep_for(std::chrono::nanoseconds(std::min(end - now, 2 * resolution)));
}

// All that the program has done to the file, with POSIX too, is now on record as this job's doing.
void leave_for_later(Job& job, BufferedFile& file) {
  if (const auto bursts = file.burst_log(); bursts && file.failure()) Witness(*bursts).observe(file.real());
  auto log = file.log_of_this_job();
  if (!log) return;
  bool independent = false;
  // It is only a shortcut.
  failure_of([&] { independent = !log->is_member() && !job.holders().overlap(job.self(), file, *log); });
  // A member that finds its file in its own folder, and no mark, takes itself for left behind.
  if (!log->is_member() || file.real().is_in_folder_of(log->path()) || Marks::fresh(file.real()).lead_to(*log))
    log->set_path(file.real().path());
  file.record_modified(*log);
  log->entry().independent = independent;
  if (log->is_member() && log->entry().own_changes == 0) log->entry().own_change_began = 0;
  job.pool().medium().persist(log->entry());
  if (DeferredWitnessEntry* witness = DeferredWitness(*log).entry()) {
    witness->ended_cleanly = 1;
    job.pool().medium().persist(*witness);
  }
  outlast_modification_time(file, *log);
}

bool answers_for(const Job& job, const FileTable::Item& item) {
  return item.file->opened_by_program() &&
         (item.open_id != 0 ? job.was_root_of(item.open_id) : item.file->real().writable());
}

// For a file that the program has not closed.
void protect_the_rest(Job& job, BufferedFile& file) {
  const auto log = file.opened_by_program() ? file.log() : std::nullopt;
  if (!log || !log->is_member() || !file.real().writable()) return;
  uint64_t bytes = 0;
  for (const Segment& segment : log->segments()) bytes += segment.entry().bytes;
  bool safe = bytes <= Membership(*log).protected_bytes();
  failure_of([&] { safe = safe || protect(job.holders(), file, Membership(*log).read()); });
  if (!safe) drain(job, job.self(), file, Thoroughness::kWhole);
}

// A node may have a log for its set's sake, without any of its ranks having opened the file. One that has not come
// to join its set goes.
void add_files_of_members(Job& job) {
  for (const FileLog& log : FileLog::all(job.pool())) {
    const bool unclaimed = log.is_member() || (!log.holds_bursts() && log.entry().enrolment == 0);
    if (!unclaimed || log.entry().job != job.pool().job()) continue;
    failure_of([&] {
      if (const auto file = job.files().add(log, log.path())) withdraw(job.holders(), *file);
    });
  }
}

bool has_deferred_logs(Pool& pool) { return !std::ranges::all_of(FileLog::all(pool), &FileLog::holds_bursts); }

// Returns whether any rank has a file left. No drain runs behind the program afterwards.
bool end_background_drains(Job& job) {
  const std::vector<std::shared_ptr<BufferedFile>> files = job.files().files();
  std::array<uint64_t, 2> any{files.size(), job.background().any_started()};
  for (const auto& file : files) {
    if (any[1] != 0 && file->real().writable()) failure_of([&] { job.background().cancel(*file); });
  }
  if (job.cluster().spans_nodes() && !files.empty() && has_deferred_logs(job.pool())) job.agent().connect();
  job.cluster().world().reduce(any, MPI_MAX);
  // One that has begun holds all of its file's logs, and gives way. If it cannot, whoever needs the log will say so.
  for (const auto& file : files) {
    failure_of([&] {
      if (const auto log = any[1] != 0 ? file->log_of_this_job() : std::nullopt) job.holders().lock(*log);
    });
  }
  return any[0] != 0;
}

}  // namespace

void finish_for_dead_jobs(Job& job) {
  const bool leads = job.cluster().leads_node();
  if (leads) reclaim_empty_logs(job);
  // Other nodes may need what other jobs have logged here, before any rank here opens a file.
  if (leads && job.cluster().spans_nodes() && has_deferred_logs(job.pool())) job.agent().connect();
  std::optional<DeadBursts> bursts;
  // Opening one of their files tries again, and reports.
  failure_of(
      [&] { bursts.emplace(job.pool(), job.files(), DeadBursts::Role::kBystander, [&](auto&) { return leads; }); });
  const auto [first, second] = bursts ? bursts->opinion() : std::array<uint64_t, 2>{};
  std::array<uint64_t, 4> words{first, second, job.settings().redundancy != 0 || job.pool().has_members(),
                                job.cluster().spans_nodes() && job.pool().may_have_cache()};
  job.cluster().world().reduce(words, MPI_MAX);
  if (words[2] != 0) job.start_agents_for_members();
  if (words[3] != 0) job.cache().take_stock();
  const std::array opinion{words[0], words[1]};
  if (opinion == std::array<uint64_t, 2>{}) return;
  if (bursts) {
    bursts->agree(opinion);
    bursts->finish_and_tell();
  }
  job.cluster().world().barrier();
}

std::vector<FailedDrain> finish(Job& job) {
  job.note_ending();
  job.bursts().end_all();
  const Communicator& world = job.cluster().world();
  const bool any_files = end_background_drains(job);
  if (job.cluster().leads_node()) add_files_of_members(job);
  if (job.cluster().leads_node()) reclaim_empty_logs(job);
  if (!any_files) return {};

  std::vector<FailedDrain> failures;
  const auto has_failed = [&](const BufferedFile& file) {
    return std::ranges::find(failures, file.real().id(), &FailedDrain::file) != failures.end();
  };
  const auto attempt = [&](BufferedFile& file, auto&& work) {
    // A file that this job has drained only to make room is not its to fail for.
    if (const auto failure = failure_of(work); failure && file.opened_by_program() && !has_failed(file))
      failures.push_back({file.real().id(), *failure, file.program_told()});
  };
  for (const FileTable::Item& item : job.files().items()) {
    attempt(*item.file, [&] {
      if (item.file->opened_by_program()) job.files().review(item.file);
      if (item.file->failure()) drain_all_bursts(*item.file);
    });
    // If the logs cannot be looked at, their drain says so.
    if (answers_for(job, item)) failure_of([&] { respect_posix_changes(job.holders(), job.self(), *item.file); });
  }
  world.barrier();

  // Looking may fail, and then only a drain can tell whether anything is left.
  const auto may_be_due = [](const BufferedFile& file) {
    bool answer = true;
    failure_of([&] { answer = due(file); });
    return answer;
  };

  // The ranks that opened a file together drain it together, one file after another.
  const std::vector<FileTable::Item> items = job.files().items();
  for (uint64_t last = UINT64_MAX;;) {
    uint64_t next = 0;
    for (const auto& item : items)
      next = item.open_id < last && may_be_due(*item.file) ? std::max(next, item.open_id) : next;
    world.reduce({&next, 1}, MPI_MAX);
    if (next == 0) break;
    last = next;
    const auto item = std::ranges::find(items, next, &FileTable::Item::open_id);
    Communicator comm = Communicator::split(world.get(), item != items.end());
    if (item == items.end()) continue;
    const Group group(job.cluster(), std::move(comm));
    attempt(*item->file, [&] { drain(job, group, *item->file, Thoroughness::kWhole, item->hints); });
  }
  for (const auto& item : items) {
    if (has_failed(*item.file) || !may_be_due(*item.file)) continue;
    attempt(*item.file, [&] { drain(job, job.self(), *item.file, Thoroughness::kWhole, item.hints); });
  }
  for (const auto& item : items) {
    if (!has_failed(*item.file)) attempt(*item.file, [&] { protect_the_rest(job, *item.file); });
    if (answers_for(job, item)) disband_if_idle(job, job.self(), *item.file);
  }
  world.barrier();
  for (const auto& item : job.files().items()) {
    attempt(*item.file, [&] {
      if (const auto log = item.file->log_of_this_job()) item.file->remove_if_unused(*log);
      leave_for_later(job, *item.file);
    });
  }
  // A job that leaves a checkpoint may have replaced an earlier job's.
  const auto is_left = [&](const FileLog& log) { return !log.holds_bursts() && log.entry().job == job.pool().job(); };
  if (job.cluster().leads_node() && std::ranges::any_of(FileLog::all(job.pool()), is_left))
    free_logs_of_deleted_files(job.files(), false);
  world.barrier();
  return failures;
}

}  // namespace pmembb
