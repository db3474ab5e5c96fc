#include "fcoll/chartering.hpp"

#include <set>

#include "base/bytes.hpp"
#include "base/host.hpp"
#include "fcoll/drain_root.hpp"
#include "logstore/parity/parity_plan.hpp"

namespace pmembb {
namespace {

// No two attempts have the same version, even if they follow the same one.
uint64_t version_after(uint64_t version) {
  constexpr uint64_t kAttempts = uint64_t{1} << 32;
  return round_down(version, kAttempts) + kAttempts + random_word() % kAttempts;
}

// Takes a step whose payload is each one's SetEntry. Returns whether all have said something.
bool tell_sets(HeldLogs& held, const Charter& charter, std::vector<HolderId> ids, HolderStep step) {
  std::ranges::sort(ids);
  std::vector<std::string> payloads(ids.size());
  for (const SetEntry& set : charter.set_entries()) {
    const auto place = std::ranges::lower_bound(ids, HolderId{0, 0, set.members.at(set.own_place).token});
    if (place != ids.end() && place->token == set.members.at(set.own_place).token)
      payloads[place - ids.begin()] = pack(set);
  }
  return std::ranges::none_of(held.call_each(ids, step, payloads),
                              [](const HolderAnswer& answer) { return answer.payload.empty(); });
}

// One more member than may be lost keeps a copy. They are of one set, since every set may lose so many.
std::vector<LogAddress> find_keepers(HeldLogs& held, const Charter& charter, uint64_t marked_version) {
  const std::vector<HolderId> ids = ids_of(held.holders().directory(), charter.members);
  const size_t needed = charter.terms.covered + 1;
  for (const Extent& set : charter.sets()) {
    std::vector<LogAddress> keepers;
    for (size_t next = set.first; keepers.size() < needed && needed - keepers.size() <= set.end - next;) {
      const std::span asked = std::span(ids).subspan(next, needed - keepers.size());
      for (const HolderAnswer& answer :
           held.call(asked, HolderStep::kKeepCharter, marked_version, pack(charter.terms, charter.members))) {
        const MemberEntry& member = charter.members[next++];
        if (!answer.payload.empty())
          keepers.push_back({member.pool, object_from<uint32_t>(answer.payload), member.token});
      }
    }
    if (keepers.size() == needed) return keepers;
  }
  throw Error(Cause::kNoSpace, "the pools have no room for the list of the nodes that hold {}",
              quote(held.file().real().path()));
}

// Two jobs that have no member in common may each be giving up the other's. At most one gets past this.
void require_no_rival(const RealFile& file, const CharterMark& mark, uint64_t predecessor) {
  std::vector<uint64_t> versions = Marks::fresh(file).versions_of(mark.lineage);
  std::erase_if(versions, [&](uint64_t version) { return version < predecessor; });
  if (versions == std::vector{predecessor, mark.version}) return;
  Marks::remove_charter(file, mark.lineage, {mark.version, mark.version + 1});
  throw Error(Cause::kFileInUse, "another job is recovering {} on other nodes", quote(file.path())).worth_telling();
}

uint32_t largest_unit(const Directory& directory, uint32_t node) {
  return directory.geometry(node).segment_size - ParityHeader::kRoom;
}

class Enlistment {
 public:
  Enlistment(Holders& holders, BufferedFile& file, std::span<const uint32_t> nodes, const Redundancy& redundancy)
      : holders_(holders), directory_(holders.directory()), file_(file), nodes_(nodes), redundancy_(redundancy) {}

  // Nothing if it has met another process that is doing the same, or a log that is in use.
  std::optional<bool> attempt() {
    census_ = holders_.census(route_, file_);
    if (std::ranges::any_of(census_.charters,
                            [&](const Charter& one) { return one.terms.covered < redundancy_.losses; })) {
      finish_interrupted_drain(holders_, route_, file_, {.only_decides = true, .disbands = true});
      return std::nullopt;
    }
    const std::vector<uint32_t> nodes = newcomers();
    if (!census_.whole() || census_.needs_mending() || nodes.empty()) return nodes.empty() && census_.whole();
    const std::vector<HolderId> ids = join(holders_, route_, file_, nodes);
    if (ids.size() != nodes.size()) throw Error(Cause::kIo, "not all nodes can open it, and have room for its log");

    Charter charter = nodes.size() > redundancy_.losses ? new_charter(ids) : extended_charter(ids);
    HeldLogs held(holders_, route_, file_);
    held.take(ids_of(directory_, charter.members));
    const auto is_open = [](const HolderAnswer& answer) { return answer.head.report.state == LogState::kOpen; };
    if (!std::ranges::all_of(held.call(held.ids(), HolderStep::kDescribe), is_open)) return std::nullopt;
    if (charter.terms.version != 0) {
      const Marks marks = Marks::fresh(file_.real());
      const CharterMark* mark = marks.charter(charter.terms.lineage);
      if (mark == nullptr || mark->version != charter.terms.version) return std::nullopt;
    }
    return issue(held, charter, ids) ? std::optional(true) : std::nullopt;
  }

 private:
  // The nodes that are no members, in the job's sets of the wanted nodes that are none.
  std::vector<uint32_t> newcomers() const {
    std::set<uint32_t> members;
    for (const Charter& charter : census_.charters) {
      for (const HolderId& id : ids_of(directory_, charter.members)) members.insert(id.node);
    }
    std::vector<uint32_t> found;
    for (const Extent& set : divide_into_sets(directory_.size(), redundancy_.set_size, redundancy_.losses)) {
      const auto first = std::ranges::lower_bound(nodes_, set.first);
      const auto end = std::ranges::lower_bound(nodes_, set.end);
      if (std::all_of(first, end, [&](uint32_t node) { return members.contains(node); })) continue;
      for (uint32_t node = set.first; node < set.end; ++node) {
        if (!members.contains(node)) found.push_back(node);
      }
    }
    return found;
  }

  Charter new_charter(std::span<const HolderId> ids) const {
    const auto losses = static_cast<uint8_t>(redundancy_.losses);
    Charter charter{{random_word(), 0, UINT32_MAX, losses, losses}};
    for (uint32_t number = 0; const Extent& set : divide_into_sets(ids.size(), redundancy_.set_size, losses)) {
      for (const HolderId& id : ids.subspan(set.first, set.size())) {
        charter.members.push_back(member_entry(directory_, id, number));
        charter.terms.unit_size = std::min(charter.terms.unit_size, largest_unit(directory_, id.node));
      }
      ++number;
    }
    return charter;
  }

  // Nodes that are too few for a set of their own join the last one. That leaves the other members their numbers.
  Charter extended_charter(std::span<const HolderId> ids) const {
    for (Charter charter : census_.charters) {
      const auto suits = [&](const HolderId& id) {
        return largest_unit(directory_, id.node) >= charter.terms.unit_size;
      };
      if (charter.sets().back().size() + ids.size() > SetEntry::kMostMembers || !std::ranges::all_of(ids, suits))
        continue;
      for (const HolderId& id : ids)
        charter.members.push_back(member_entry(directory_, id, charter.members.back().set));
      return charter;
    }
    throw Error(Cause::kIo, "no set can take {}", directory_.host(ids.front().node));
  }

  Holders& holders_;
  const Directory& directory_;
  const AgentsOnly route_{holders_.channel()};
  BufferedFile& file_;
  const std::span<const uint32_t> nodes_;
  const Redundancy redundancy_;
  Census census_;
};

}  // namespace

bool enlist(Holders& holders, BufferedFile& file, std::span<const uint32_t> nodes, const Redundancy& redundancy) {
  if (const uint32_t count = holders.directory().size(); count <= redundancy.losses) {
    throw Error(Cause::kBadSetting, "that takes {} nodes, and the job has {}", redundancy.losses + 1, count);
  }
  constexpr int kTries = 3;
  holders.pool().expect_deferred_logs();
  Enlistment enlistment(holders, file, nodes, redundancy);
  for (int tries = 0; tries < kTries; ++tries) {
    if (const auto done = enlistment.attempt()) return *done;
  }
  return false;
}

void withdraw(Holders& holders, BufferedFile& file) {
  const auto log = file.log();
  if (!log || log->enrolled() || !log->segments().empty()) return;
  const DrainLock lock = holders.lock(*log);
  if (log->live() && !log->enrolled()) log->is_member() ? file.settle_membership(*log) : file.discard(*log);
}

std::vector<HolderId> join(Holders& holders, const Route& route, BufferedFile& file, std::span<const uint32_t> nodes) {
  std::vector<HolderId> asked(nodes.size());
  std::ranges::transform(nodes, asked.begin(), [](uint32_t node) { return HolderId{node}; });
  const std::vector<HolderAnswer> answers =
      holders.call(route, file, asked, {HolderStep::kJoin}, pack(file.real().id()));
  std::vector<HolderId> ids;
  for (size_t i = 0; i < nodes.size(); ++i) {
    const auto log = object_from<LogAddress>(answers[i].payload);
    if (!answers[i].payload.empty()) ids.push_back({nodes[i], log.slot, log.token});
  }
  return ids;
}

MemberEntry member_entry(const Directory& directory, const HolderId& id, uint32_t set) {
  MemberEntry member{directory.record(id.node).pool, id.token, id.slot, set};
  directory.host(id.node).copy(member.host.data(), member.host.size() - 1);
  return member;
}

bool issue(HeldLogs& held, Charter& charter, std::span<const HolderId> newcomers) {
  Holders& holders = held.holders();
  BufferedFile& file = held.file();
  const uint64_t marked_version = std::exchange(charter.terms.version, version_after(charter.terms.version));
  if (!tell_sets(held, charter, {newcomers.begin(), newcomers.end()}, HolderStep::kEnlist)) return false;
  const CharterMark mark{charter.terms.lineage, charter.terms.version, find_keepers(held, charter, marked_version)};
  const std::string location =
      fmt::format("{}:{}{}", host_name(), holders.pool().file().path(), describe_company(holders.directory()));
  if (!Marks::add(file.real(), mark, location)) throw Error::system("cannot mark", file.real().path());
  if (marked_version != 0) require_no_rival(file.real(), mark, marked_version);
  file.write_back(true);  // The mark must outlast this node.
  if (marked_version != 0) Marks::remove_charter(file.real(), mark.lineage, {0, mark.version});
  seat(held, charter);
  holders.pool().state().local_enrolments.add(1);
  return true;
}

void seat(HeldLogs& held, const Charter& charter) {
  tell_sets(held, charter, ids_of(held.holders().directory(), charter.members), HolderStep::kSeat);
}

void disband(HeldLogs& held, const Census& census, const Charter& charter, Disbanding reason) {
  const std::vector<HolderId> all = ids_of(held.holders().directory(), charter.members);
  const std::vector<HolderAnswer> answers = held.call(all, HolderStep::kDescribe);
  std::vector<HolderId> ids;
  for (size_t i = 0; i < all.size(); ++i) {
    const LogReport& log = answers[i].head.report;
    if (log.state == LogState::kGone) continue;
    if (log.state != LogState::kFrozen || (log.has_segments && reason != Disbanding::kFileDeleted) ||
        (log.file_open && reason != Disbanding::kIfEmpty)) {
      return;
    }
    ids.push_back(all[i]);
  }
  BufferedFile& file = held.file();
  held.call(ids, HolderStep::kUnseat, charter.terms.version);
  // The members may be all that can explain the file's time to the logs that stay.
  if (census.all.size() > all.size()) Marks::add_working_note(file.real(), held.holders().pool().id());
  Marks::remove_charter(file.real(), charter.terms.lineage);
  // A mark that a power cut brought back would lead to no charter.
  if (reason != Disbanding::kFileDeleted) file.write_back(true);
  held.release(ids, kNobodyWrites | kDisbanded);
}

}  // namespace pmembb
