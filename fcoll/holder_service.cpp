#include "fcoll/holder_service.hpp"

#include "base/bytes.hpp"
#include "base/host.hpp"
#include "fcoll/background_share.hpp"
#include "logstore/drain/node_by_node.hpp"
#include "logstore/drain/node_drain.hpp"
#include "logstore/drain/pace.hpp"
#include "logstore/file/deferred_witness.hpp"

namespace pmembb {
namespace {

// A step waits for no other node, which may be waiting for this one.
BufferedFile::Notice notice_for(uint64_t bits) {
  return (bits & kRootStrikesOff) != 0 ? BufferedFile::Notice::kLater : BufferedFile::Notice::kNote;
}

}  // namespace

// A log whose drain lock this process keeps for a joint drain.
struct HolderService::Hold {
  FileLog log;
  DrainLock lock;
  uint64_t joint_drain;
  uint64_t client;
  bool behind;
  int silent_ticks = 0;
  uint64_t cut = 0;
  // A file that has been deleted cannot be opened here, and needs no record of who changes it.
  std::shared_ptr<BufferedFile> file;
  std::unique_ptr<BufferedFile::OwnChange> own_change;
  std::unique_ptr<BackgroundShare> share;
};

HolderService::HolderService(Holders& holders) : holders_(holders), pool_(holders.pool()) {}
HolderService::~HolderService() = default;

std::string HolderService::request(const HolderCall& call, const HolderId& holder, const std::string& path,
                                   const std::string& payload) {
  return pack(call, holder, path, payload);
}

std::string HolderService::serve(std::string_view bytes, uint64_t client) {
  using Outcome = HolderAnswer::Outcome;
  HolderAnswer answer;
  const auto failure = failure_of([&] {
    HolderId id{};
    Request request{{}, FileLog(pool_, 0, 0), {}, {}, client};
    unpack(bytes, request.call, id, request.path, request.payload);
    // A mark may name a slot that a smaller pool no longer has. No log has the greatest token.
    const bool possible = id.slot < pool_.geometry().file_count && id.token != 0;
    request.log = FileLog(pool_, possible ? id.slot : 0, possible ? id.token : UINT64_MAX);
    if (auto payload = take_step(request)) answer = {{Outcome::kDone, {}, report_on(request.log)}, std::move(*payload)};
  });
  if (failure) {
    constexpr size_t kLongestText = 4 * kKiB;
    const std::string where = holders_.directory().spans_nodes() ? fmt::format("on {}, ", host_name()) : "";
    answer = {{Outcome::kFailed, failure->cause()}, (where + failure->what()).substr(0, kLongestText)};
  }
  return pack(answer.head, answer.payload);
}

std::shared_ptr<BufferedFile> HolderService::file_of(const FileLog& log, const std::string& path) {
  auto file = holders_.files().add(log, path);
  if (!file) throw Error(Cause::kNoSuchFile, "{} is missing, or is another file than the one logged", quote(path));
  return file;
}

std::optional<std::string> HolderService::take_step(Request& request) {
  using enum HolderStep;
  pool_.expect_deferred_logs();
  const HolderStep step = request.call.step;
  FileLog& log = request.log;
  if (step == kFinishChange && log.exists()) log.finish_interrupted_change();
  if (step == kCheckTables || (step == kAdopt && request.call.argument == 0)) pool_.require_sound_tables();
  if (step <= kCheckTables) return "";
  if (step == kJoin) return join(request);
  if (step == kDescribeSets) return describe_sets(request);
  if (step == kOfferHome) return offer_home(request);
  if (step == kFinishLeaving) return finish_leaving(request), "";
  if (step == kEnrol) return enrol(request);
  if (step == kStrikeOff) return strike_off(request);
  if (step <= kHoldBehind && !log.exists()) return "";
  if (step < kHold) return take_locked_step(request);
  if (step <= kHoldBehind) return hold(request) ? std::optional<std::string>("") : std::nullopt;

  const std::shared_ptr<Hold> hold = find_hold(request);
  if (step == kThaw) return release_if([&](const Hold& one) { return &one == hold.get(); }, request.call.argument), "";
  if (!hold && step == kFreeze && !log.live()) return "";
  if (!hold) throw Error(Cause::kIo, "the log of {} is no longer held for this drain", quote(request.path));
  return step > kThaw ? take_member_step(request) : take_held_step(request, *hold);
}

std::shared_ptr<HolderService::Hold> HolderService::find_hold(const Request& request) {
  const std::lock_guard guard(mutex_);
  const auto place = holds_.find(request.log.token());
  if (place == holds_.end() || place->second->joint_drain != request.call.joint_drain) return nullptr;
  place->second->silent_ticks = 0;
  return place->second;
}

std::optional<std::string> HolderService::take_locked_step(Request& request) {
  FileLog& log = request.log;
  // A root may also ask for these while it has the log held.
  const bool held = request.call.joint_drain != 0 && find_hold(request) != nullptr;
  const auto lock = held ? std::nullopt : DrainLock::try_take(log, true);
  if (!held && !lock) return std::nullopt;
  if (!log.exists()) return "";
  const HolderStep step = request.call.step;
  const bool orphan = !log.in_use_by_running_job();
  if (step == HolderStep::kCompare && log.live()) {
    return pack(DeferredWitness(log).compare(file_of(log, request.path)->real()));
  }
  if (step == HolderStep::kRecover && orphan && !pool_.job_alive(log.entry().recovered_by)) {
    log.recover();
  } else if (step == HolderStep::kAdopt && orphan) {
    adopt(log, request.path, request.call.argument != 0);
  } else if (step == HolderStep::kAdopt) {
    log.register_user();
  } else if (step == HolderStep::kSetAside && orphan && log.live()) {
    log.recover();
    log.take_step(LogEvent::kSetAside);
  } else if (step == HolderStep::kSetAside && request.call.argument != 0 && log.entry().polled.writers == 0 &&
             log.state() == LogState::kOpen) {
    log.take_step(LogEvent::kSetAside);
    pool_.state().local_enrolments.add(1);  // Readers look at the marks again.
  } else if (step == HolderStep::kAcceptTime) {
    log.entry().modified = request.call.argument;
  } else if (step == HolderStep::kDecide && orphan && is_undecided(log.state())) {
    log.take_step(static_cast<LogEvent>(request.call.argument));
  } else if (step == HolderStep::kDrainByItself && log.live()) {
    const auto file = file_of(log, request.path);
    if (!orphan || is_undecided(log.state())) throw Error(Cause::kFileInUse, "{} is in use", quote(request.path));
    drain_by_itself(*file, log);
  } else if (step == HolderStep::kDiscard && (orphan || !log.is_member()) &&
             !pool_.locks().open_elsewhere(log.id().inode)) {
    const auto file = holders_.files().add(log, request.path);
    if (!file || !file->has_handles()) holders_.files().discard(log, request.path, notice_for(request.call.argument));
  }
  return "";
}

void HolderService::adopt(FileLog& log, const std::string& path, bool for_operator) {
  const auto damage = log.verify(UINT64_MAX, {});
  if (!damage.empty() && !for_operator) throw damage_error(path, damage);
  const auto file = file_of(log, path);
  if (!for_operator) log.entry().independent = 0;    // A program may write overlapping bytes on any node.
  log.entry().enrolment.raise(FileEntry::kOwnMark);  // A pool of an earlier release may have lost the word.
  const RealFile::Status status = file->real().status();
  log.bind(file->real().id(), file->real().path(), status.modified);
  DeferredWitness(log).begin(file->real());
  if (DeferredWitnessEntry* witness = DeferredWitness(log).entry()) {
    witness->size = status.size;
    if (!for_operator) witness->ended_cleanly = 0;
  }
  file->finish_leaving(log, BufferedFile::Notice::kNote);
}

bool HolderService::hold(const Request& request) {
  const FileLog& log = request.log;
  const bool behind = request.call.step == HolderStep::kHoldBehind;
  const auto file = behind && log.live() ? file_of(log, request.path) : nullptr;
  if (file && nanoseconds() < earliest_drain_behind(*file, log)) return false;
  if (behind || (log.is_member() && pool_.is_agent_of(pool_.job()))) holders_.channel().open_nic(pool_);
  auto lock =
      behind && request.call.argument == 0 ? DrainLock::take_unless_wanted(log) : DrainLock::try_take(log, true);
  if (!lock || (behind && !pool_.job_alive(pool_.job()))) return false;
  if (log.live() && log.is_member() && !log.enrolled()) settle_membership(log, request.path, false);
  if (!log.live()) return true;
  auto held = std::make_shared<Hold>(Hold{log, std::move(*lock), request.call.joint_drain, request.client, behind});
  const std::lock_guard guard(mutex_);
  holds_.emplace(log.token(), std::move(held));
  return true;
}

std::string HolderService::take_held_step(const Request& request, Hold& hold) {
  using enum HolderStep;
  FileLog& log = hold.log;
  const auto [step, argument, joint_drain] = request.call;
  if (step == kFreeze) {
    hold.file = holders_.files().add(log, request.path);
    // What a failed drain left in the node's cache must not land after this one.
    if (hold.file) hold.file->write_back(false);
    if (hold.file) hold.own_change = std::make_unique<BufferedFile::OwnChange>(*hold.file, log);
    return pack(Holding::of(log, holders_.directory().own_node(), hold.cut = log.freeze()));
  }
  if (step == kVerify) return verify(request, hold);
  if (step == kBid) {
    hold.share = std::make_unique<BackgroundShare>(holders_, file_of(log, request.path), log, request.payload);
    return hold.share->bid();
  }
  if (step <= kAdvance && !hold.share)
    throw Error(Cause::kIo, "a drain of {} has left out a step", quote(request.path));
  if (step == kWrite) hold.share->write(request.payload, argument);
  if (step == kPoll) return hold.share->poll(argument);
  if (step == kAdvance) hold.share->advance(request.payload);
  if (step == kPrepare) {
    pool_.state().remote_changes.add(1);  // Other nodes may have written this one's records to the real file.
    for (const Segment& segment : request.payload.empty() ? std::vector<Segment>() : log.segments()) {
      if (segment.entry().size_recorded == 0) hold.cut = std::min<uint64_t>(hold.cut, segment.entry().generation - 1);
    }
    log.prepare(joint_drain, hold.cut, argument);
  }
  if (step == kCommit) log.take_step(LogEvent::kCommit);
  if (step == kAbort) log.take_step(LogEvent::kAbort);
  if (step == kConclude) log.take_step(LogEvent::kConclude);
  return "";
}

std::string HolderService::verify(const Request& request, Hold& hold) {
  FileLog& log = hold.log;
  log.set_joint_flag(FileEntry::kExposed, true);
  if (hold.behind && log.state() == LogState::kFrozen) log.take_step(LogEvent::kThaw);
  ShareProgress progress;
  const auto proceed = [&, start = nanoseconds()] {
    progress.busy = hold.behind && (nanoseconds() - start > kSecond || (progress.gives_way = must_give_way(log)));
    return !progress.busy;
  };
  if (const auto damage = log.verify(hold.cut, {0, request.call.argument}, false, proceed); !damage.empty()) {
    throw damage_error(request.path, damage);
  }
  return pack(progress);
}

void HolderService::release_if(const std::function<bool(Hold&)>& chosen, uint64_t thaw_bits) {
  std::vector<std::shared_ptr<Hold>> released;
  std::unique_lock guard(mutex_);
  std::erase_if(holds_,
                [&](const auto& item) { return chosen(*item.second) && (released.push_back(item.second), true); });
  guard.unlock();
  for (const std::shared_ptr<Hold>& hold : released) release(*hold, thaw_bits);
}

void HolderService::release(Hold& hold, uint64_t thaw_bits) {
  FileLog& log = hold.log;
  hold.share.reset();
  hold.own_change.reset();
  if (!log.live()) return;
  if ((thaw_bits & kNobodyWrites) != 0) log.set_joint_flag(FileEntry::kExposed, false);
  if (log.frozen()) log.take_step(LogEvent::kThaw);
  if (log.is_member() && !log.enrolled()) return settle_membership(log, log.path(), (thaw_bits & kDisbanded) != 0);
  // One that was made for a set, and has not joined it, may have had no use for its file yet.
  const auto file = hold.file || log.enrolled() ? hold.file : holders_.files().find(log.id());
  if (file) file->remove_if_unused(log, notice_for(thaw_bits));
}

void HolderService::part_with(uint64_t client) {
  release_if([&](const Hold& hold) { return hold.client == client; });
}

// The root of a drain behind the program keeps asking. Any other is a rank, which may be silent for long.
bool HolderService::tick() {
  bool more = false;
  release_if([&](Hold& hold) {
    const bool watched = hold.behind && hold.client != 0;
    more = more || watched;
    return watched && ++hold.silent_ticks > kSecondsOfPatience;
  });
  return more;
}

}  // namespace pmembb
