#include "fcoll/protection.hpp"

#include <thread>

#include "base/bytes.hpp"
#include "fcoll/drain_root.hpp"

namespace pmembb {
namespace {

using Outcome = Combination::Outcome;

// Bounds a request.
constexpr size_t kCombinationsAtOnce = 1024;
// Bounds the time for which work behind the program keeps a drain waiting.
constexpr uint64_t kBytesInATurn = 256 * kMiB;
constexpr int kTriesBehind = 20;
constexpr std::chrono::milliseconds kBetweenTries{5};

// Nothing if a member is out of reach, or has gone. The caller releases them either way.
std::optional<std::vector<HolderId>> hold_set(HeldLogs& held, const SetEntry& set) {
  std::vector<HolderId> ids = ids_of(held.holders().directory(), std::span(set.members).first(set.count));
  const bool whole =
      !ids.empty() && ids.size() == set.count && set.terms.mending == 0 && set.terms.covered == set.terms.losses;
  return whole && held.take(ids) ? std::optional(std::move(ids)) : std::nullopt;
}

// A member that has missed a change of charter may not know all of its set.
ParityPlan plan_for(std::span<const Survey> set, const CharterTerms& terms, ParityPlan::Reach reach) {
  ParityPlan plan(set, terms.losses, reach);
  plan.possible = plan.possible &&
                  std::ranges::all_of(set, [&](const Survey& member) { return member.head.version == terms.version; });
  return plan;
}

}  // namespace

std::vector<Survey> survey(HeldLogs& held, std::span<const HolderId> ids, uint64_t bits) {
  std::vector<Survey> surveys;
  for (const HolderAnswer& answer : held.call(ids, HolderStep::kSurvey, bits)) {
    if (is_undecided(answer.head.report.state)) throw InterruptedLog();
    surveys.push_back(Survey::from_bytes(answer.payload));
  }
  return surveys;
}

Outcome combine(HeldLogs& held, std::span<const HolderId> ids, const Assignments& assignments) {
  Outcome worst = Outcome::kDone;
  for (size_t first = 0;; first += kCombinationsAtOnce) {
    std::vector<HolderId> busy;
    std::vector<std::string> payloads;
    for (size_t member = 0; member < ids.size(); ++member) {
      const std::span<const Combination> all = assignments.combinations[member];
      if (all.size() <= first) continue;
      const std::span some = all.subspan(first, std::min(all.size() - first, kCombinationsAtOnce));
      busy.push_back(ids[member]);
      payloads.push_back(pack(std::vector(some.begin(), some.end())));
    }
    if (busy.empty()) return worst;
    for (const HolderAnswer& answer : held.call_each(busy, HolderStep::kCombine, payloads)) {
      std::vector<Outcome> outcomes;
      unpack(answer.payload, outcomes);
      for (const Outcome outcome : outcomes) worst = std::max(worst, outcome);
    }
  }
}

void drop_useless_parity(HeldLogs& held, std::span<const HolderId> ids, const Assignments& assignments) {
  std::vector<HolderId> concerned;
  std::vector<std::string> payloads;
  for (size_t member = 0; member < ids.size(); ++member) {
    if (assignments.useless[member].empty()) continue;
    concerned.push_back(ids[member]);
    payloads.push_back(pack(assignments.useless[member]));
  }
  held.call_each(concerned, HolderStep::kDropParity, payloads);
}

// A stripe that is acknowledged on any member has all of its rows. One that is not may be given up after a loss.
ParityPlan cover_everything(HeldLogs& held, std::span<const HolderId> ids, const CharterTerms& terms) {
  const std::vector<Survey> set = survey(held, ids, kSealFirst);
  ParityPlan plan = plan_for(set, terms, ParityPlan::Reach::kEverything);
  plan.possible = plan.possible && combine(held, ids, plan.assignments) == Outcome::kDone;
  if (!plan.possible) return plan;
  held.call(ids, HolderStep::kAcknowledge, 0, pack(plan.notes, plan.shares));
  held.file().counters().add(kBytesProtected, plan.newly_acknowledged_bytes);
  return plan;
}

bool protect(Holders& holders, BufferedFile& file, const SetEntry& set) {
  const AgentsOnly route(holders.channel());
  return despite_interruptions(holders, route, file, {}, [&] {
    HeldLogs held(holders, route, file);
    const auto ids = hold_set(held, set);
    if (!ids) return false;
    const ParityPlan plan = cover_everything(held, *ids, set.terms);
    if (plan.possible) drop_useless_parity(held, *ids, plan.assignments);
    return plan.possible;
  });
}

void protect_behind(Holders& holders, BufferedFile& file, const SetEntry& set) {
  const size_t most = kBytesInATurn / holders.pool().geometry().segment_size;
  // Another agent's turn may have begun before this node's segments were sealed, so that is no reason to give up.
  int tries = kTriesBehind;
  for (bool more = true; std::exchange(more, false);) {
    if (tries < kTriesBehind) std::this_thread::sleep_for(kBetweenTries);
    HeldLogs held(holders, holders.channel(), file, true);
    const auto ids = hold_set(held, set);
    if (!ids) {
      more = --tries > 0;
      continue;
    }
    tries = kTriesBehind;
    const std::vector<Survey> surveys = survey(held, *ids, 0);
    ParityPlan plan = plan_for(surveys, set.terms, ParityPlan::Reach::kWholeRounds);
    for (std::vector<Combination>& own : plan.assignments.combinations) {
      more = more || own.size() > most;
      own.resize(std::min(own.size(), most));
    }
    if (!plan.possible || combine(held, *ids, plan.assignments) != Outcome::kDone) return;
  }
}

}  // namespace pmembb
