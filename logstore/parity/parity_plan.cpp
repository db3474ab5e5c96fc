#include "logstore/parity/parity_plan.hpp"

#include <bit>
#include <numeric>
#include <set>

namespace pmembb {
namespace {

class ParityPlanner {
 public:
  ParityPlanner(std::span<const Survey> set, uint32_t rows, ParityPlan& plan)
      : set_(set), rows_(rows), plan_(plan), inventory_(set), members_(set.size()) {
    for (size_t member = 0; member < set.size(); ++member) {
      members_[member].room = static_cast<int64_t>(set[member].head.room) - Pool::kReserve;
    }
  }

  // Keeps the stripes that are still whole, or lack only rows. Those that a sync has relied on come first.
  void keep_stripes() {
    for (const Inventory::PlacedParity& parity : inventory_.unreadable) plan_.assignments.give_up(parity);
    for (const bool acknowledged : {true, false}) {
      for (const auto& [name, stripe] : inventory_.stripes) {
        if (stripe.acknowledged() != acknowledged) continue;
        const std::vector<const Inventory::PlacedParity*> kept = keep(stripe);
        for (const Inventory::PlacedParity& parity : stripe.parities) {
          if (std::ranges::count(kept, &parity) == 0) plan_.assignments.give_up(parity);
        }
      }
    }
  }

  void list_pending(ParityPlan::Reach reach) {
    size_t fewest = SIZE_MAX;
    size_t fewest_of_writers = SIZE_MAX;
    bool pressed = false;
    for (size_t member = 0; member < set_.size(); ++member) {
      auto& pending = members_[member].pending;
      for (const Survey::FoundUnit& found : set_[member].units) {
        plan_.possible = plan_.possible && found.damaged == 0;
        if (!covered_.contains(found.unit.generation)) pending.push_back(&found);
      }
      fewest = std::min(fewest, pending.size());
      if (set_[member].head.writers != 0) fewest_of_writers = std::min(fewest_of_writers, pending.size());
      pressed = pressed || (!pending.empty() && std::cmp_greater(pending.size(), members_[member].room / 4) &&
                            pending.back()->unit.generation - pending.front()->unit.generation > kSecond);
    }
    // A member that has not begun to write while another has been filling much of its pool for a second is not waited
    // for.
    const size_t share = round_down(pressed ? fewest_of_writers : fewest, width());
    for (Member& member : members_) {
      if (reach == ParityPlan::Reach::kWholeRounds) member.pending.resize(std::min(member.pending.size(), share));
      // Units of like lengths go together, since the longest decides what their parity takes.
      std::ranges::stable_sort(member.pending, {}, [](const Survey::FoundUnit* one) { return length_of(one->unit); });
      for (const Survey::FoundUnit* found : member.pending) member.pending_bytes += length_of(found->unit);
    }
  }

  // Each stripe takes from the members that have most left, so that all run out together, and its rows go to the
  // others. That also rotates the parity.
  void add_stripes() {
    std::vector<uint32_t> order(set_.size());
    std::iota(order.begin(), order.end(), 0);
    while (plan_.possible) {
      std::ranges::sort(order, std::greater(), [&](uint32_t place) {
        const Member& member = members_[place];
        return std::tuple(member.room <= 0 && !member.pending.empty(), member.pending_bytes, member.rows, place);
      });
      std::vector<Unit> units;
      for (const uint32_t place : std::span(order).first(width())) {
        Member& member = members_[place];
        if (member.pending.empty()) continue;
        units.push_back(member.pending.back()->unit);
        member.pending_bytes -= length_of(units.back());
        member.pending.pop_back();
      }
      if (units.empty()) return;
      complete(units, members_of(units).value_or(0), (1U << rows_) - 1, 0);
    }
  }

 private:
  struct Member {
    int64_t room = 0;
    uint64_t rows = 0;
    std::vector<const Survey::FoundUnit*> pending;
    uint64_t pending_bytes = 0;
  };

  size_t width() const { return set_.size() - rows_; }

  // As bits. Nothing unless each unit is sound, uncovered, and on a member of its own.
  std::optional<uint32_t> members_of(std::span<const Unit> units) const {
    uint32_t bits = 0;
    for (const Unit& unit : units) {
      const Inventory::PlacedUnit* placed = inventory_.find(unit);
      if (placed == nullptr || placed->found->unit.records != unit.records || covered_.contains(unit.generation) ||
          (bits >> placed->member & 1) != 0) {
        return std::nullopt;
      }
      bits |= 1U << placed->member;
    }
    return bits;
  }

  std::vector<const Inventory::PlacedParity*> keep(const Inventory::Stripe& stripe) {
    auto involved = members_of(stripe.units);
    if (!involved || stripe.units.size() > width()) return {};
    std::vector<const Inventory::PlacedParity*> kept;
    uint32_t missing = 0;
    uint64_t notes = UINT64_MAX;
    for (uint32_t row = 0; row < rows_; ++row) {
      const Inventory::PlacedParity* parity = stripe.row(row);
      if (parity == nullptr || (*involved >> parity->member & 1) != 0) {
        missing |= 1U << row;
        continue;
      }
      *involved |= 1U << kept.emplace_back(parity)->member;
      ++members_[parity->member].rows;
      notes &= parity->found->notes;
    }
    complete(stripe.units, *involved, missing, missing == 0 ? notes : 0);
    return kept;
  }

  // Finds members for the rows in `missing`, and notes what a sync must tell the stripe.
  void complete(std::span<const Unit> units, uint32_t involved, uint32_t missing, uint64_t known_notes) {
    uint64_t notes = ParityHeader::kAcknowledged;
    for (size_t place = 0; place < units.size(); ++place) {
      const Survey::FoundUnit& found = *inventory_.find(units[place])->found;
      covered_.insert(units[place].generation);
      notes |= uint64_t{found.size_recorded} << place;
      if ((known_notes & ParityHeader::kAcknowledged) == 0) plan_.newly_acknowledged_bytes += found.bytes;
    }
    if (notes != known_notes) plan_.notes.push_back({StripeName::of(units), notes});
    for (; missing != 0; missing &= missing - 1) {
      std::optional<uint32_t> best;
      for (uint32_t place = 0; place < members_.size(); ++place) {
        const bool free = (involved >> place & 1) == 0 && members_[place].room > 0;
        if (free && (!best || members_[place].rows < members_[*best].rows)) best = place;
      }
      plan_.possible = plan_.possible && best;
      if (!best) return;
      involved |= 1U << *best;
      --members_[*best].room;
      ++members_[*best].rows;
      plan_.assignments.combinations[*best].push_back(row_of(units, std::countr_zero(missing)));
    }
  }

  Combination row_of(std::span<const Unit> units, uint32_t row) const {
    Combination combination{
        Combination::Goal::kParity, Pool::kReserve, {row, static_cast<uint32_t>(units.size()), row_length(units)}};
    for (uint32_t place = 0; place < units.size(); ++place) {
      const auto [member, found] = *inventory_.find(units[place]);
      combination.stripe.units.at(place) = units[place];
      combination.unit.latest = std::max(combination.unit.latest, found->latest);
      combination.add(set_[member].head, found->segment, units[place], coefficient_of(row, place));
    }
    return combination;
  }

  const std::span<const Survey> set_;
  const uint32_t rows_;
  ParityPlan& plan_;
  const Inventory inventory_;
  std::vector<Member> members_;
  std::set<uint64_t> covered_;
};

}  // namespace

ParityPlan::ParityPlan(std::span<const Survey> set, uint32_t rows, Reach reach)
    : possible(rows != 0 && set.size() > rows && set.size() <= SetEntry::kMostMembers), assignments(set.size()) {
  if (!possible) return;
  ParityPlanner planner(set, rows, *this);
  planner.keep_stripes();
  planner.list_pending(reach);
  planner.add_stripes();
  std::ranges::sort(notes, {}, &StripeNote::stripe);
  for (const Survey& survey : set) {
    SetEntry::Share& share = shares.emplace_back(SetEntry::Share{kNowhere});
    for (const Survey::FoundUnit& found : survey.units) {
      share.bounds |= found.unit.bounds;
      share.bytes += found.bytes;
    }
  }
}

std::vector<Extent> divide_into_sets(uint32_t count, uint32_t size, uint32_t losses) {
  const uint64_t sets = std::min<uint64_t>(divide_up(count, size), count / (losses + 1));
  std::vector<Extent> parts(sets);
  for (uint64_t set = 0; set < sets; ++set) parts[set] = {count * set / sets, count * (set + 1) / sets};
  return parts;
}

}  // namespace pmembb
