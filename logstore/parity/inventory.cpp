#include "logstore/parity/inventory.hpp"

namespace pmembb {

const Inventory::PlacedParity* Inventory::Stripe::row(uint32_t number) const {
  const auto found = std::ranges::find_if(
      parities, [&](const PlacedParity& parity) { return parity.found->row == number && parity.found->damaged == 0; });
  return found == parities.end() ? nullptr : &*found;
}

Inventory::Inventory(std::span<const Survey> surveys) {
  for (uint32_t member = 0; member < surveys.size(); ++member) {
    for (const Survey::FoundUnit& found : surveys[member].units)
      units.try_emplace(found.unit.generation, PlacedUnit{member, &found});
    std::span<const Unit> listed = surveys[member].listed;
    for (const Survey::FoundParity& found : surveys[member].parities) {
      if (found.count == 0 || found.count > listed.size()) {
        unreadable.push_back({member, &found});
        continue;
      }
      Stripe& stripe = stripes[StripeName::of(listed.first(found.count))];
      stripe.units = listed.first(found.count);
      stripe.parities.push_back({member, &found});
      stripe.notes |= found.notes;
      listed = listed.subspan(found.count);
    }
  }
}

const Inventory::PlacedUnit* Inventory::find(const Unit& unit) const {
  const auto place = units.find(unit.generation);
  return place == units.end() ? nullptr : &place->second;
}

uint32_t row_length(std::span<const Unit> units) {
  uint32_t length = 0;
  for (const Unit& unit : units) length = std::max(length, length_of(unit));
  return round_up(length, kCacheLine);
}

}  // namespace pmembb
