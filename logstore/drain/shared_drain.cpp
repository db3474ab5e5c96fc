#include "logstore/drain/shared_drain.hpp"

#include "logstore/drain/node_drain.hpp"
#include "logstore/file/witness.hpp"

namespace pmembb {
namespace {

// More writers than this gain a node nothing.
constexpr uint64_t kMostHelpers = 7;
// Small enough for a modest burst to be shared out too.
constexpr uint64_t kSmallestBlock = 2 * kMiB;

DrainOffer& offer_of(const FileLog& log) { return log.pool().at<DrainOffer>(log.pool().geometry().offer(log.slot())); }

// Takes blocks and writes them, until none is left.
void write_blocks(BufferedFile& file, FileLog& log) {
  DrainOffer& offer = offer_of(log);
  const uint64_t cut = offer.cut;
  const FileOffset end = offer.end;
  const uint64_t block_size = round_up(kSmallestBlock, std::max(file.real().block_size(), kPage));
  FileIndex index(file.pool());
  index.set_holders(std::array{Holder::of(log, cut)});
  index.refresh(FileIndex::Poll::kAll);
  RangeWriter writer(file, index, block_size);
  Witness witness(log);
  for (uint64_t rest = 0; (rest = offer.rest) != 0;) {
    const FileOffset first = std::min(index.next_logged(end - rest), end);
    const Extent block{first, std::min(round_down(first, block_size) + block_size, end)};
    offer.unfinished.add(1);  // Before the block is taken, so that dying with it shows.
    if (offer.rest.replace(rest, end - block.end) && !block.empty()) {
      log.verify(cut, block, true);  // Others check the segments that their blocks have in common with this one.
      if (const auto damage = log.verify(cut, block); !damage.empty()) throw damage_error(file.real().path(), damage);
      witness.announce(block);
      writer.write(block, [](const Extent&) { return true; });
      file.secure_bursts();
      writer.require_nothing_lost();
    }
    offer.unfinished.add(-1);
  }
}

}  // namespace

bool write_with_helpers(BufferedFile& file, FileLog& log, uint64_t cut, FileOffset end) {
  dismiss_helpers(log);
  DrainOffer& offer = offer_of(log);
  offer.cut = cut;
  offer.end = end;
  offer.unfinished = 0;
  offer.helpers = 0;
  offer.rest = end;  // Last, since it opens the offer.
  const auto failure = failure_of([&] { write_blocks(file, log); });
  dismiss_helpers(log);
  if (failure) throw Error(*failure);
  return offer.unfinished == 0;
}

DrainLock help_until_locked(BufferedFile& file, FileLog& log) {
  Pool& pool = log.pool();
  DrainOffer& offer = offer_of(log);
  for (;; pool.pause()) {
    if (auto lock = DrainLock::try_take(log, true)) return std::move(*lock);
    if (offer.rest == 0 || offer.helpers >= kMostHelpers || !pool.locks().try_begin_helping(log.name())) continue;
    // An offer that is open now stays the same until this process has stopped helping. The holder meets a failure
    // again.
    if (log.exists() && offer.rest != 0 && offer.helpers.add(1) < kMostHelpers) {
      failure_of([&] { write_blocks(file, log); });
    }
    pool.locks().end_helping(log.name());
  }
}

void dismiss_helpers(const FileLog& log) {
  DrainOffer& offer = offer_of(log);
  if (offer.end == 0) return;
  offer.rest = 0;
  // A helper announces itself before it looks at the offer, and this looks for helpers after closing it.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  while (log.pool().locks().anyone_helping(log.name())) log.pool().pause();
  offer.end = 0;
}

}  // namespace pmembb
