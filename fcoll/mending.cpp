#include "fcoll/mending.hpp"

#include <fmt/ranges.h>

#include <set>

#include "base/bytes.hpp"
#include "fcoll/chartering.hpp"
#include "fcoll/drain_root.hpp"
#include "fcoll/protection.hpp"
#include "logstore/drain/node_drain.hpp"
#include "logstore/parity/rebuild_plan.hpp"

namespace pmembb {
namespace {

constexpr std::string_view kAdvice =
    "What survives stays in the logs. If those nodes come back, use them; if not, 'pmembb discard' accepts the file as "
    "it is";

// A joint drain that rebuilds where another would write.
class Mender {
 public:
  Mender(Holders& holders, BufferedFile& file, Mending goal)
      : holders_(holders),
        directory_(holders.directory()),
        file_(file),
        goal_(goal),
        root_(holders, route_, file, order_) {}

  Mended run() {
    run_stages([&](DrainStage stage) {
      // Those that are given up must be out of the charter before anything is decided without them.
      if (stage == DrainStage::kDeciding && goal_ >= Mending::kRebuild && !std::exchange(revised_, true) && revise())
        return StageOutcome::kNewLog;
      if (stage != DrainStage::kWriting) return root_.lead(stage);
      for (Charter& charter : root_.census().charters) mend(charter);
      if (goal_ != Mending::kRepair) root_.call(HolderStep::kAdopt, goal_ == Mending::kRebuild ? 1 : 0);
      return StageOutcome::kNothingToFree;
    });
    file_.counters().add(kBytesRebuilt, result_.bytes);
    return result_;
  }

 private:
  HeldLogs& held() { return root_.held(); }

  // Returns whether the file's logs must be found anew.
  bool revise() {
    if (!root_.has_current_charters()) return revised_ = false, true;
    const Census& census = root_.census();
    // Members that are out of this job's reach may be well, and in another's.
    const bool in_use = std::ranges::any_of(root_.reports(), &LogReport::in_use_elsewhere);
    if (!census.can_be_made_whole() || (in_use && !census.whole())) holders_.require_reach(route_, file_);
    std::vector<HolderId> present = root_.aggregation().holder_ids();
    std::ranges::sort(present);
    for (const HolderId& id : present) taken_nodes_.insert(id.node);
    bool revised = false;
    for (const Charter& charter : census.charters) revised = revise(charter, present) || revised;
    return revised;
  }

  bool revise(const Charter& charter, std::span<const HolderId> present) {
    Charter survivors{charter.terms};
    std::vector<uint32_t> vacancies;  // By set.
    for (const Extent& set : charter.sets()) {
      const size_t before = survivors.members.size();
      for (const MemberEntry& member : std::span(charter.members).subspan(set.first, set.size())) {
        if (std::ranges::binary_search(present, HolderId{0, 0, member.token})) survivors.members.push_back(member);
      }
      const size_t left = survivors.members.size() - before;
      const size_t still_covered = charter.terms.covered - std::min<size_t>(charter.terms.covered, set.size() - left);
      survivors.terms.covered = std::min<size_t>(survivors.terms.covered, still_covered);
      vacancies.insert(vacancies.end(), std::max<size_t>(set.size(), charter.terms.losses + 1) - left,
                       charter.members[set.first].set);
    }
    const bool has_lost = survivors.members.size() != charter.members.size();
    survivors.terms.mending |= has_lost ? 1 : 0;
    if (survivors.members.empty()) return false;
    if (goal_ == Mending::kRestore && !vacancies.empty() && take_in_spares(survivors, vacancies)) return true;
    return has_lost && issue(held(), survivors);
  }

  // False if there are none, and then nothing has changed.
  bool take_in_spares(Charter charter, std::span<const uint32_t> vacancies) {
    std::vector<uint32_t> nodes;
    for (uint32_t node = 0; node < directory_.size() && nodes.size() < vacancies.size(); ++node) {
      const bool suits = directory_.geometry(node).segment_size >= charter.terms.unit_size + ParityHeader::kRoom;
      if (suits && taken_nodes_.insert(node).second) nodes.push_back(node);
    }
    const std::vector<HolderId> spares = join(holders_, route_, file_, nodes);
    if (spares.empty() || !held().take_more(spares)) return false;
    for (size_t i = 0; i < spares.size(); ++i)
      charter.members.push_back(member_entry(directory_, spares[i], vacancies[i]));
    std::ranges::stable_sort(charter.members, {}, &MemberEntry::set);
    return issue(held(), charter, spares);
  }

  void mend(Charter& charter) {
    // A member that has gone although its node is here had nothing, or has been discarded.
    std::vector<HolderId> present = root_.aggregation().holder_ids();
    std::ranges::sort(present);
    const auto has_gone = [&](const MemberEntry& one) {
      return !std::ranges::binary_search(present, HolderId{0, 0, one.token});
    };
    if (std::ranges::any_of(charter.members, has_gone)) return void(result_.restored = false);

    rebuild(charter);
    const CharterTerms before = charter.terms;
    std::vector<ParityPlan> plans;
    if (goal_ == Mending::kRestore && !failure_of([&] { plans = cover(charter); }) && !plans.empty())
      charter.terms.covered = charter.terms.losses;
    result_.restored = result_.restored && !plans.empty();
    charter.terms.mending = 0;
    if (before.mending != 0 || before.covered != charter.terms.covered) issue(held(), charter);
    const std::vector<HolderId> ids = ids_of(directory_, charter.members);
    for (size_t set = 0; const Extent& places : plans.empty() ? std::vector<Extent>() : charter.sets())
      drop_useless_parity(held(), std::span(ids).subspan(places.first, places.size()), plans[set++].assignments);
  }

  void rebuild(Charter& charter) {
    const std::vector<HolderId> ids = ids_of(directory_, charter.members);
    std::vector<uint32_t> sets(ids.size());
    std::ranges::transform(charter.members, sets.begin(), &MemberEntry::set);
    for (bool full = false;;) {
      const std::vector<Survey> surveys = survey(held(), ids, kVerifyFirst);
      const RebuildPlan plan(surveys, sets);
      require_nothing_lost(charter, plan);
      if (plan.assignments.empty() && !plan.lacks_room) return;
      // Where the pools are full, rebuilt records take the place of the parity that they have come from.
      const bool makes_room =
          (full || plan.lacks_room) && !std::ranges::all_of(plan.assignments.useless, &std::vector<uint32_t>::empty);
      if (makes_room && charter.terms.covered != 0) {
        charter.terms.covered = 0;
        issue(held(), charter);
      }
      if (makes_room) drop_useless_parity(held(), ids, plan.assignments);
      const bool was_full = std::exchange(full, plan.assignments.empty());
      const Combination::Outcome outcome = combine(held(), ids, plan.assignments);
      full = full || outcome == Combination::Outcome::kNoRoom;
      if (outcome == Combination::Outcome::kUnsound)
        throw Error(Cause::kIo, "the parity of {} does not fit its logs", quote(file_.real().path())).worth_telling();
      if (full && was_full && !makes_room)
        throw Error(Cause::kNoSpace, "the pools have no room to rebuild {}", quote(file_.real().path()))
            .worth_telling();
      for (const auto& own : plan.assignments.combinations) {
        for (const Combination& one : own) result_.bytes += full ? 0 : one.unit.unit.head;
      }
    }
  }

  void require_nothing_lost(const Charter& charter, const RebuildPlan& plan) const {
    std::vector<Damage> ranges(plan.lost.size());
    std::ranges::transform(plan.lost, ranges.begin(), [](const Extent& bounds) { return Damage{bounds, false}; });
    // Parity that cannot be read may have been all that knew of a lost member's records.
    if (charter.terms.mending != 0 && plan.members_with_unreadable_parity > charter.terms.covered)
      ranges.push_back({{}, false});
    if (ranges.empty()) return;
    throw Error(Cause::kFileInUse,
                "{} is incomplete: a node is lost, and damage on another keeps parity from rebuilding bytes {}. What "
                "survives stays in the logs; 'pmembb discard' accepts the file as it is",
                quote(file_.real().path()), describe_ranges(ranges))
        .worth_telling();
  }

  // Returns a plan for each set, or none if one of them cannot be covered.
  std::vector<ParityPlan> cover(Charter& charter) {
    const std::vector<HolderId> ids = ids_of(directory_, charter.members);
    seat(held(), charter);
    std::vector<ParityPlan> plans;
    for (const Extent& set : charter.sets()) {
      plans.push_back(cover_everything(held(), std::span(ids).subspan(set.first, set.size()), charter.terms));
      if (!plans.back().possible) return {};
    }
    return plans;
  }

  Holders& holders_;
  const Directory& directory_;
  const AgentsOnly route_{holders_.channel()};
  BufferedFile& file_;
  const Mending goal_;
  const JointDrain order_{.mends = true, .disbands = goal_ >= Mending::kRebuild};
  DrainRoot root_;
  bool revised_ = false;
  std::set<uint32_t> taken_nodes_;
  Mended result_;
};

}  // namespace

Mended mend(Holders& holders, BufferedFile& file, Mending goal) { return Mender(holders, file, goal).run(); }

bool repair_after(const Error& failure, Holders& holders, BufferedFile& file) {
  Mended mended;
  failure_of([&] {
    if (failure.cause() == Cause::kDamaged && !holders.census(holders.channel(), file).charters.empty())
      mended = mend(holders, file, Mending::kRepair);
  });
  return mended.bytes != 0;
}

Error too_many_losses(Holders& holders, const Route& route, BufferedFile& file, std::span<const uint32_t> nodes,
                      const Census& census, const Marks& marks) {
  std::vector<HolderId> asked(nodes.size());
  std::ranges::transform(nodes, asked.begin(), [](uint32_t node) { return HolderId{node}; });
  std::vector<HolderAnswer> answers;
  const std::string id = pack(file.real().id());
  holders.try_call(route, file, asked, {HolderStep::kDescribeSets}, {&id, 1}, 0, answers);

  std::map<std::string, std::string> lost;  // What is known of each, by host.
  for (const MemberEntry& member : census.lost_members) lost.try_emplace(member.host.data(), "any bytes");
  for (const HolderAnswer& answer : answers) {
    std::vector<SetEntry> sets;
    if (!answer.busy()) unpack(answer.payload, sets);
    for (const SetEntry& set : sets) {
      const CharterMark* mark = marks.charter(set.terms.lineage);
      for (uint32_t place = 0; mark != nullptr && mark->version == set.terms.version && place < set.count; ++place) {
        const SetEntry::Share& share = set.shares.at(place);
        if (id_of(holders.directory(), set.members.at(place))) continue;
        lost[set.members.at(place).host.data()] =
            share.bytes == 0 ? "no acknowledged bytes"
                             : fmt::format("{} between bytes {} and {}", format_bytes(share.bytes), share.bounds.first,
                                           share.bounds.end - 1);
      }
    }
  }
  if (lost.empty()) return failure_of([&] { census.require_whole(file.real(), marks); }).value();
  constexpr size_t kMostNamed = 32;
  std::vector<std::string> names;
  for (const auto& [host, held] : lost) {
    if (names.size() < kMostNamed) names.push_back(fmt::format("{} has {}", quote(host), held));
  }
  if (lost.size() > kMostNamed) names.push_back(fmt::format("and {} more", lost.size() - kMostNamed));
  return Error(Cause::kIncomplete, "{} is incomplete: more nodes are out of reach than its redundancy covers. {}. {}",
               quote(file.real().path()), fmt::join(names, ", "), kAdvice)
      .worth_telling();
}

}  // namespace pmembb
