#include "fbtl/joint_read.hpp"

#include <cstring>

#include "rma/node_memory.hpp"

namespace pmembb {
namespace {

constexpr uint64_t kJointWindow = 16 * kMiB;
constexpr uint64_t kJointBlock = kMiB;
// Reading this much costs about as much as asking a server once.
constexpr uint64_t kWorthARequest = 64 * kKiB;

// Copies the bytes of an access that lie in `window`, which has none of those before `position`. Returns how many.
uint64_t pick(const View& view, uint64_t position, std::span<std::byte> target, const Extent& window,
              const std::byte* memory) {
  uint64_t done = 0;
  view.walk(position, target.size(), [&](const Pattern& pattern) {
    for (uint64_t index = 0; index < pattern.count; ++index) {
      const Extent part = pattern.piece(index) & window;
      if (!part.empty()) std::memcpy(&target[done], memory + (part.first - window.first), part.size());
      done += part.size();
      if (part.size() < pattern.length) return false;
    }
    return true;
  });
  return done;
}

}  // namespace

JointRead::JointRead(Job& job, const Group& group, const RealFile& file, Reader& reader, uint64_t open_id)
    : node_(Communicator::split_by(group.comm().get(), static_cast<int>(group.node_place()))),
      memory_name_(fmt::format("{:x}-{}-{:x}", job.pool().job(), job.cluster().node(), open_id)),
      has_page_cache_(file.file_system().caches != FileSystem::Caches::kBypassed),
      reader_(reader) {}

Extent JointRead::agree_on_span(const Extent& own, uint64_t pieces) const {
  std::array<uint64_t, 3> greatest{~own.first, own.end, has_page_cache_ ? 0U : 1U};
  std::array sums{own.size(), pieces};
  node_.reduce(greatest, MPI_MAX);
  node_.reduce(sums, MPI_SUM);
  const Extent span{~greatest[0], greatest[1]};
  const bool interleaved = sums[0] > span.size() + span.size() / 2;
  // Through a page cache, ranks that each read across their gaps cause only one large read too.
  const bool sieved = greatest[2] == 0 && sums[0] <= sums[1] * Reader::kLargestGap;
  return interleaved && !sieved && span.size() <= sums[1] * kWorthARequest ? span : kNowhere;
}

Extent JointRead::fill(const Extent& window, std::byte* memory) {
  FileOffset end = window.end;
  const auto failure = failure_of([&] {
    for (FileOffset first = round_down(window.first, kJointBlock); first < end; first += kJointBlock) {
      if (std::cmp_not_equal(first / kJointBlock % node_.size(), node_.rank())) continue;
      const Extent block = Extent{first, first + kJointBlock} & window;
      const uint64_t got = reader_.read(View(), block.first, memory + (block.first - window.first), block.size());
      if (got < block.size()) end = block.first + got;
    }
  });
  std::array<uint64_t, 2> greatest{~end, failure.has_value()};
  node_.reduce(greatest, MPI_MAX);  // It also orders the stores to the memory before the other ranks' loads.
  if (greatest[1] != 0) throw Error(Cause::kIo, "a block cannot be read");
  return {window.first, ~greatest[0]};
}

std::optional<uint64_t> JointRead::read(const View& view, uint64_t position, std::span<std::byte> target) {
  if (node_.size() == 1) return std::nullopt;
  Extent own = kNowhere;
  uint64_t pieces = 0;
  view.walk(position, target.size(), [&](const Pattern& pattern) {
    pieces = pattern.start >= own.end ? pieces + pattern.count : 0;  // A view for reading may go back.
    own |= pattern.bounds();
    return pieces != 0;
  });
  if (pieces == 0) target = {}, own = kNowhere;
  const Extent span = agree_on_span(own, pieces);
  if (span.empty()) return std::nullopt;

  uint64_t done = 0;
  const auto failure = failure_of([&] {
    const NodeMemory memory(node_, memory_name_, std::min(span.size(), kJointWindow));
    for (Extent window{0, span.first}, present = window; present.end == window.end && window.end < span.end;) {
      window = {window.end, std::min(round_down(window.end, kJointBlock) + kJointWindow, span.end)};
      present = fill(window, memory.data());
      done += pick(view, position + done, target.subspan(done), present, memory.data());
      node_.barrier();
    }
  });
  return failure || target.empty() ? std::nullopt : std::optional(done);
}

}  // namespace pmembb
