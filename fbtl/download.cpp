#include "fbtl/download.hpp"

namespace pmembb {

void Download::add(std::byte* piece, uint64_t length, const Element& element) {
  constexpr size_t kMostArrivals = 16 * kKiB;  // Bounds the lists, however small the pieces are.
  while (length != 0) {
    const std::span<std::byte> bytes = stage_.stand_in(piece, length, element.size);
    std::vector<Arrival>& arrivals = arrivals_[stage_.slot()];
    if (!bytes.empty()) arrivals.push_back({bytes, element});
    if (bytes.empty() || arrivals.size() == kMostArrivals) advance();
    piece += bytes.size();
    length -= bytes.size();
  }
}

void Download::advance() {
  stage_.advance();
  std::vector<Arrival>& arrivals = arrivals_[stage_.slot()];
  for (const auto& [bytes, element] : arrivals) take_(bytes.data(), bytes.size(), element);
  arrivals.clear();
}

void Download::finish() {
  for (size_t turn = 0; turn < DeviceStage::kSlots; ++turn) advance();
}

}  // namespace pmembb
