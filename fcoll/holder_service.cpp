#include "fcoll/holder_service.hpp"

#include "base/host.hpp"
#include "logstore/drain/node_drain.hpp"

namespace pmembb {

HolderService::HolderService(Pool& pool, Cluster& cluster, FileTable& files)
    : pool_(pool), cluster_(cluster), files_(files) {
  if (Mailbox* mailbox = cluster.mailbox()) {
    mailbox->on(Mailbox::kHolderCall,
                [this](std::string_view message) { return std::string(bytes_of(serve(message))); });
  }
}

std::vector<LogReport> HolderService::call(const Group& group, const BufferedFile& file,
                                           std::span<const HolderId> holder_ids, Step step, uint64_t argument) {
  if (holder_ids.empty()) return {};
  const std::string path = file.real().path();
  std::vector<Reply> replies(holder_ids.size(), Reply{Reply::kBusy});
  const auto busy = [](const Reply& reply) { return reply.outcome == Reply::kBusy; };
  while (true) {
    std::vector<MPI_Request> calls;
    std::vector<std::pair<size_t, std::string>> own;
    for (size_t i = 0; i < holder_ids.size(); ++i) {
      if (!busy(replies[i])) continue;
      std::string message = std::string(bytes_of(Request{step, holder_ids[i], argument})) + path;
      if (holder_ids[i].node == cluster_.node()) {
        own.emplace_back(i, std::move(message));
      } else {
        calls.push_back(cluster_.mailbox()->call(group.contact(holder_ids[i].node), Mailbox::kHolderCall, message,
                                                 &replies[i], sizeof(Reply)));
      }
    }
    for (const auto& [i, message] : own) replies[i] = serve(message);
    if (!calls.empty()) check(PMPI_Waitall(calls.size(), calls.data(), MPI_STATUSES_IGNORE));
    if (std::ranges::none_of(replies, busy)) break;
    pool_.pause();
  }
  std::vector<LogReport> reports;
  for (const Reply& reply : replies) {
    if (reply.outcome == Reply::kFailed) throw Error(reply.cause, "{}", reply.text.data()).worth_telling();
    reports.push_back(reply.report);
  }
  return reports;
}

void HolderService::post(const Group& group, const BufferedFile& file, std::span<const HolderId> holder_ids,
                         Step step) {
  for (const HolderId& holder_id : holder_ids) {
    if (holder_id.node == cluster_.node()) {
      call(group, file, {&holder_id, 1}, step);
    } else {
      cluster_.mailbox()->post(group.contact(holder_id.node), Mailbox::kHolderCall,
                               std::string(bytes_of(Request{step, holder_id, 0})) + file.real().path());
    }
  }
}

HolderService::Reply HolderService::serve(std::string_view message) {
  Reply reply{Reply::kDone};
  const auto failure = failure_of([&] {
    const auto request = object_from<Request>(message);
    FileLog log(pool_, request.holder_id.slot, request.holder_id.token);
    if (!take_step(request, log, std::string(message.substr(sizeof request)))) reply.outcome = Reply::kBusy;
    if (reply.outcome == Reply::kBusy || !log.exists()) return;
    reply.report = {log.state(),
                    joint_drain_of(log.entry()),
                    !log.segments().empty(),
                    log.in_use_by_running_job(),
                    log.entry().independent != 0,
                    log.has_records_of_another_job()};
  });
  if (failure) {
    reply = {Reply::kFailed, failure->cause()};
    const std::string where = cluster_.spans_nodes() ? fmt::format("on {}, ", host_name()) : "";
    (where + failure->what()).copy(reply.text.data(), reply.text.size() - 1);
  }
  return reply;
}

std::shared_ptr<BufferedFile> HolderService::file_of(const FileLog& log, const std::string& path) {
  auto file = files_.add(log, path);
  if (!file) throw Error(Cause::kNoSuchFile, "{} is missing, or is another file than the one logged", quote(path));
  return file;
}

bool HolderService::take_step(const Request& request, FileLog& log, const std::string& path) {
  pool_.expect_deferred_logs();
  switch (request.step) {
    case Step::kDescribe:
      return true;
    case Step::kFinishChange:
      log.finish_interrupted_change();
      return true;
    case Step::kCheckTables:
      pool_.require_sound_tables();
      return true;
    case Step::kVerify:
      if (const auto damage = log.verify(UINT64_MAX, {0, request.argument}); !damage.empty()) {
        throw damage_error(path, damage);
      }
      return true;
    case Step::kPrepare:
    case Step::kCommit:
    case Step::kAbort:
    case Step::kConclude:
    case Step::kThaw:
      take_frozen_step(request, log);
      return true;
    default:
      if (request.step == Step::kAdopt && request.argument == 0) pool_.require_sound_tables();
      if (!log.exists()) return true;
      auto lock = DrainLock::try_take(log, true);
      if (!lock) return false;
      if (log.exists()) take_locked_step(request, log, path, std::move(*lock));
      return true;
  }
}

void HolderService::take_locked_step(const Request& request, FileLog& log, const std::string& path, DrainLock lock) {
  const bool orphan = !log.in_use_by_running_job();
  if (request.step == Step::kRecover && orphan && !pool_.job_alive(log.entry().recovered_by)) {
    log.recover();
  } else if (request.step == Step::kAdopt && orphan) {
    adopt(log, path, request.argument != 0);
  } else if (request.step == Step::kAdopt) {
    log.register_user();
  } else if (request.step == Step::kSetAside && orphan && log.live()) {
    log.recover();
    log.take_step(LogEvent::kSetAside);
  } else if (request.step == Step::kDiscard) {
    const auto file = files_.add(log, path);
    const bool open = (file && file->has_handles()) || pool_.locks().open_elsewhere(log.id().inode);
    if (!open) files_.discard(log, path);
  } else if (request.step == Step::kFreeze && log.live()) {
    // A file that has been deleted cannot be opened here, and needs no record of who changes it.
    const auto file = files_.add(log, path);
    if (file) file->write_back(false);  // What a failed drain left in the node's cache must not land after this one.
    auto own_change = file ? std::make_unique<BufferedFile::OwnChange>(*file, log) : nullptr;
    if (!log.freeze()) return;
    const std::lock_guard guard(mutex_);
    freezes_.emplace(log.token(), Freeze{request.argument, std::move(lock), file, std::move(own_change)});
  }
}

void HolderService::adopt(FileLog& log, const std::string& path, bool for_operator) {
  const auto damage = log.verify(UINT64_MAX, {});
  if (!damage.empty() && !for_operator) throw damage_error(path, damage);
  const auto file = file_of(log, path);
  if (!for_operator) log.entry().independent = 0;  // A program may write overlapping bytes on any node.
  log.entry().marked = 1;                          // That is how it was found, but a reboot may have lost the word.
  log.bind(file->real().id(), file->real().path(), file->real().status().modified);
  file->finish_leaving(log);
}

void HolderService::take_frozen_step(const Request& request, FileLog& log) {
  std::unique_lock guard(mutex_);
  const auto place = freezes_.find(log.token());
  if (place == freezes_.end() || place->second.joint_drain != request.argument) {
    if (request.step == Step::kThaw) return;  // Freezing it had failed.
    throw Error(Cause::kIo, "the log of {} is not frozen by this drain", quote(log.path()));
  }
  const auto freeze = request.step == Step::kThaw ? freezes_.extract(place) : decltype(freezes_)::node_type();
  guard.unlock();
  switch (request.step) {
    case Step::kPrepare:
      pool_.state().remote_changes.add(1);  // Other nodes may have written this one's records to the real file.
      return log.take_step(LogEvent::kPrepare, request.argument);
    case Step::kCommit:
      return log.take_step(LogEvent::kCommit, joint_drain_of(log.entry()));
    case Step::kAbort:
      return log.take_step(LogEvent::kAbort);
    case Step::kConclude:
      return log.take_step(LogEvent::kConclude);
    default:
      freeze.mapped().own_change.reset();
      log.take_step(LogEvent::kThaw);
      if (freeze.mapped().file) freeze.mapped().file->remove_if_unused(log);
  }
}

}  // namespace pmembb
