// The part of HolderService that serves the members of sets.

#include "base/bytes.hpp"
#include "fcoll/holders.hpp"
#include "logstore/log/membership.hpp"
#include "logstore/parity/combination.hpp"

namespace pmembb {

LogReport HolderService::report_on(const FileLog& log) const {
  LogReport report = LogReport::of(log);
  if (!report.member) return report;
  const auto file = holders_.files().find(log.id());
  report.file_open = (file && file->has_handles()) || pool_.locks().open_elsewhere(log.id().inode);
  return report;
}

std::string HolderService::join(const Request& request) {
  const auto file = holders_.files().add_foreign(object_from<FileId>(request.payload), request.path);
  auto log = file && pool_.job_alive(pool_.job()) ? file->take_log() : std::nullopt;
  return log && log->add_writers(-1) ? pack(log->address()) : "";
}

std::string HolderService::describe_sets(const Request& request) {
  constexpr size_t kMostInAMessage = 4;
  std::vector<SetEntry> sets;
  for (const FileLog& log : FileLog::all(pool_)) {
    if (log.is_member() && log.id().same_inode(object_from<FileId>(request.payload)))
      sets.push_back(Membership(log).read());
  }
  sets.resize(std::min(sets.size(), kMostInAMessage));
  return pack(sets);
}

std::string HolderService::take_member_step(Request& request) {
  using enum HolderStep;
  FileLog& log = request.log;
  const HolderStep step = request.call.step;
  const uint64_t argument = request.call.argument;
  const Membership membership(log);
  if (step == kEnlist) {
    if (!membership.begin(object_from<SetEntry>(request.payload))) return "";
    log.entry().mode = static_cast<uint64_t>(DrainMode::kKeep);  // Only a writer can ask for a drain.
    log.entry().own_change_began = nanoseconds(CLOCK_REALTIME);
    file_of(log, request.path)->observe(log);
    return "done";
  }
  if (!log.is_member()) throw Error(Cause::kIo, "the log of {} belongs to no set", quote(request.path));
  if (step == kKeepCharter) {
    Charter charter;
    unpack(request.payload, charter.terms, charter.members);
    Charter::drop_all_but(log, argument);
    const auto segment = charter.store(log, argument == 0 ? Pool::kReserve : 0);
    return segment ? pack(*segment) : "";
  }
  if (step == kSeat) {
    const auto set = object_from<SetEntry>(request.payload);
    membership.seat(set);
    Charter::drop_all_but(log, set.terms.version);
  }
  if (step == kUnseat) membership.unseat(argument);
  if (step == kSurvey) {
    if ((argument & kSealFirst) != 0) log.seal();
    return Survey::of(log, holders_.directory().own_node(), (argument & kVerifyFirst) != 0).to_bytes();
  }
  if (step == kCombine) return combine(request);
  if (step == kAcknowledge) {
    std::vector<StripeNote> notes;
    std::vector<SetEntry::Share> shares;
    unpack(request.payload, notes, shares);
    acknowledge(log, notes, shares);
  }
  if (step == kDropParity) {
    std::vector<uint32_t> segments;
    unpack(request.payload, segments);
    log.drop_parity(segments);
  }
  return "";
}

// The other members' agents answer the reads from threads of their own, so members may all be doing this at once.
std::string HolderService::combine(const Request& request) {
  std::vector<Combination> combinations;
  unpack(request.payload, combinations);
  Combiner combiner(request.log, [&](uint32_t node) { return holders_.channel().pool_of(node); });
  std::vector<Combination::Outcome> outcomes(combinations.size());
  std::ranges::transform(combinations, outcomes.begin(), [&](const Combination& one) { return combiner.run(one); });
  return pack(outcomes);
}

void HolderService::settle_membership(FileLog log, const std::string& path, bool disbanded) {
  const auto file = disbanded ? nullptr : holders_.files().add(log, path);
  if (file) return file->settle_membership(log);
  log.take_step(LogEvent::kLeave);
  log.take_step(LogEvent::kRemove);
}

}  // namespace pmembb
