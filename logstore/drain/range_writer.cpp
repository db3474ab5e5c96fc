#include "logstore/drain/range_writer.hpp"

#include <cstring>

namespace pmembb {
namespace {

// Pieces of this size go from the log straight to the kernel. Smaller ones are cheaper to gather first.
constexpr uint64_t kDirectPiece = 2 * kKiB;

}  // namespace

bool RangeWriter::request(Block& block, Extent rest, const Pattern& stripes) {
  Extent next;
  do {
    if (!rest.empty()) rest.first = index_.next_logged(rest.first);
    next = stripes.part_of(rest);
    if (next.empty()) return false;
  } while (std::exchange(rest.first, next.first) != next.first);
  Resolution& resolution = block.resolution;
  index_.resolve(next & Extent{0, round_down(next.first, block_size_) + block_size_}, resolution);
  // Where bytes are contested, another node's write-behind may have put older ones over those written before.
  if (!resolution.contested) {
    std::erase_if(resolution.pieces,
                  [&](const Piece& piece) { return piece.end() <= index_.segment(piece.segment).written_below; });
  }
  if (only_this_node_) {
    std::erase_if(resolution.pieces,
                  [&](const Piece& piece) { return index_.holder_of(piece.segment).remote != nullptr; });
  }
  const uint64_t fetched = block.payloads.request(resolution.pieces);
  file_.counters().add(kBytesReadRemotely, fetched);
  has_fetched_ = has_fetched_ || fetched != 0;
  return true;
}

FileOffset RangeWriter::write(const Extent& range, const Gate& gate, const Pattern& stripes) {
  file_.real().make_writable();
  size_t current = 0;
  for (bool more = request(blocks_[current], range, stripes); more; current ^= 1) {
    Block& block = blocks_[current];
    block.payloads.wait();
    more = request(blocks_[current ^ 1], {block.resolution.end, range.end}, stripes);

    const std::vector<Piece>& pieces = block.resolution.pieces;
    const auto apart = [](const Piece& a, const Piece& b) { return a.end() != b.offset; };
    for (auto first = pieces.begin(); first != pieces.end();) {
      const auto last = std::min(std::adjacent_find(first, pieces.end(), apart), pieces.end() - 1);
      if (!gate({first->offset, last->end()})) {
        blocks_[current ^ 1].payloads.wait();
        send_batch();
        return first->offset;
      }
      write_contiguous(block, {first, last + 1});
      first = last + 1;
    }
  }
  send_batch();
  return range.end;
}

FileOffset RangeWriter::write_in_steps(const Extent& range, const Gate& gate, const std::function<void()>& refresh,
                                       const Pattern& stripes) {
  if (index_.set_scope(range, kNowhere)) refresh();
  for (Extent step, rest = range; !rest.empty(); rest.first = step.end) {
    step = index_.affordable_part(rest, block_size_);
    if (index_.focus(step)) refresh();
    index_.load_scope();
    if (const FileOffset reached = write(step, gate, stripes); reached < step.end) return reached;
  }
  return range.end;
}

void RangeWriter::send_batch() {
  if (batch_.empty()) return;
  const Counters::Timer timer(file_.counters(), kNanosecondsDraining);
  file_.counters().add(kBytesDrained, batch_.send(file_.real()));
}

void RangeWriter::require_nothing_lost() const {
  if (file_.write_back_failures() != earlier_failures_) throw Error::system("cannot write", file_.real().path(), EIO);
}

void RangeWriter::write_contiguous(const Block& block, std::span<const Piece> pieces) {
  const Extent extent{pieces.front().offset, pieces.back().end()};
  // A client that bypasses its cache sends a request for each part, and waits for those of each write.
  const bool bypasses = file_.real().file_system().caches == FileSystem::Caches::kBypassed;
  const uint64_t shortest_part = bypasses ? kMiB : kDirectPiece;
  if (bypasses && extent.size() < shortest_part) {
    std::byte* target = batch_.add(extent);
    for (const Piece& piece : pieces) target = std::copy_n(block.payloads.of(piece), piece.length, target);
    if (batch_.full()) send_batch();
    return;
  }
  const Counters::Timer timer(file_.counters(), kNanosecondsDraining);
  parts_.clear();
  uint64_t gathered = 0;
  for (const Piece& piece : pieces) {
    auto* bytes = const_cast<std::byte*>(block.payloads.of(piece));
    if (piece.length < shortest_part && pieces.size() > 1) {
      if (gathered == 0 && gathered_.size() < extent.size()) gathered_.resize(extent.size());
      bytes = static_cast<std::byte*>(std::memcpy(gathered_.data() + gathered, bytes, piece.length));
      gathered += piece.length;
    }
    if (!parts_.empty() && static_cast<std::byte*>(parts_.back().iov_base) + parts_.back().iov_len == bytes) {
      parts_.back().iov_len += piece.length;
    } else {
      parts_.push_back({bytes, piece.length});
    }
  }
  file_.real().expect(extent);
  file_.real().write(extent.first, parts_);
  file_.counters().add(kBytesDrained, extent.size());
}

}  // namespace pmembb
