#include "logstore/index/payloads.hpp"

#include <utility>

#include "base/error.hpp"

namespace pmembb {
namespace {

constexpr uint64_t kLongestReadAhead = kMiB;
constexpr uint64_t kReadAheadMemory = 16 * kMiB;
// Fetching a gap of this size is cheaper than another read.
constexpr uint64_t kLongestGap = kKiB;
constexpr uint64_t kMostGapBytes = 4 * kMiB;

}  // namespace

Payloads::~Payloads() {
  try {
    wait();  // Reads must not land in freed memory.
  } catch (const Error& error) {
    warn(error.what());
  }
}

uint64_t Payloads::request(std::span<const Piece> pieces) {
  wait();  // A caller that has failed may have left reads under way, into memory that is about to be reused.
  remote_.clear();
  uint32_t last = UINT32_MAX;
  for (const Piece& piece : pieces) {
    if (index_.segment(piece.segment).payload == nullptr) {
      remote_.push_back(piece);
    } else if (std::exchange(last, piece.segment) != piece.segment) {
      index_.depend_on(piece.segment);
    }
  }
  if (remote_.empty()) return 0;
  if (edition_ != index_.edition() || ahead_bytes_ > kReadAheadMemory) {
    ahead_.clear();
    ahead_bytes_ = 0;
    edition_ = index_.edition();
  }
  plan_stretches();

  std::vector<Stretch*> missing;
  uint64_t staged = 0;
  for (size_t i = 0; i < stretches_.size(); ++i) {
    Stretch& stretch = stretches_[i];
    const auto same_segment = [&](size_t j) {
      return j < stretches_.size() && stretches_[j].segment == stretch.segment;
    };
    if (read_ahead_ && !same_segment(i - 1) && !same_segment(i + 1) && read_ahead(stretch)) continue;
    missing.push_back(&stretch);
    if (stretch.bytes == nullptr) staged += stretch.end - stretch.first;
  }
  if (staging_.size() < staged) staging_.resize(staged);

  uint64_t moved = 0;
  std::byte* space = staging_.data();
  for (Stretch* stretch : missing) {
    const uint64_t size = stretch->end - stretch->first;
    if (stretch->bytes == nullptr) stretch->bytes = std::exchange(space, space + size);
    const Holder& holder = index_.holder_of(stretch->segment);
    index_.depend_on(stretch->segment);
    if (std::ranges::find(awaited_, holder.remote) == awaited_.end()) awaited_.push_back(holder.remote);
    const LogOffset payload = holder.remote->geometry().payload(index_.segment(stretch->segment).index);
    holder.get(index_.pool(), payload + stretch->first, stretch->bytes, size);
    moved += size;
  }
  return moved;
}

void Payloads::plan_stretches() {
  const auto place = [](const Piece& piece) { return uint64_t{piece.segment} << 32 | piece.position; };
  // The pieces of a run are in order already, which a merge sort makes use of.
  if (!std::ranges::is_sorted(remote_, {}, place)) std::ranges::stable_sort(remote_, {}, place);
  stretches_.clear();
  const uint64_t gap = std::min(kLongestGap, kMostGapBytes / remote_.size());
  for (const Piece& piece : remote_) {
    const bool joins = !stretches_.empty() && stretches_.back().segment == piece.segment &&
                       piece.position <= stretches_.back().end + gap;
    if (!joins) stretches_.push_back({piece.segment, piece.position, 0});
    stretches_.back().end = std::max(stretches_.back().end, piece.position + piece.length);
  }
}

// True if the stretch is in memory. Otherwise it may be lengthened, and given memory that outlasts the request.
bool Payloads::read_ahead(Stretch& stretch) {
  if (stretch.end - stretch.first > kLongestReadAhead / 4) return false;
  Ahead& ahead = ahead_[stretch.segment];
  const Stretch last = ahead.stretch;
  if (last.bytes != nullptr && last.first <= stretch.first && stretch.end <= last.end) {
    stretch = last;
    return true;
  }
  if (last.bytes != nullptr && stretch.first >= last.first && stretch.first <= last.end + kCacheLine) {
    const uint64_t reach = stretch.first + std::min<uint64_t>(kLongestReadAhead, 8 * (last.end - last.first));
    stretch.end =
        std::max<uint64_t>(stretch.end, std::min<uint64_t>(reach, index_.segment(stretch.segment).payload_end));
  }
  if (const size_t size = stretch.end - stretch.first; ahead.bytes.size() < size) {
    ahead_bytes_ += size - ahead.bytes.size();
    ahead.bytes = std::vector<std::byte>(size);
  }
  stretch.bytes = ahead.bytes.data();
  ahead.stretch = stretch;
  return false;
}

void Payloads::wait() {
  for (; !awaited_.empty(); awaited_.pop_back()) awaited_.back()->wait();
}

const std::byte* Payloads::fetched(const Piece& piece) const {
  const auto after = std::ranges::upper_bound(stretches_, std::pair(piece.segment, piece.position), {},
                                              [](const Stretch& s) { return std::pair(s.segment, s.first); });
  return after[-1].bytes + (piece.position - after[-1].first);
}

}  // namespace pmembb
