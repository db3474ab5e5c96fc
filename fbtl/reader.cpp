#include "fbtl/reader.hpp"

#include <cstring>

#include "fcoll/drain.hpp"
#include "logstore/pool/prefetch.hpp"

namespace pmembb {
namespace {

using Poll = FileIndex::Poll;

// Bounds the memory that other nodes' bytes take on their way.
constexpr uint64_t kLargestFetch = 4 * kMiB;
// The sieve stays in the cache.
constexpr uint64_t kSieveSize = 512 * kKiB;
// Below this stride the sieve wins for logged bytes too.
constexpr uint64_t kTinyStride = 256;
// News travels with messages. A program that orders its ranks by other means misses a change to a log for this long.
constexpr uint64_t kLongestTrust = kSecond;

}  // namespace

Reader::Reader(Job& job, BufferedFile& file, RealFile& real)
    : job_(job),
      file_(file),
      real_(real),
      real_reader_(job, real, file.counters()),
      state_(job.pool().state()),
      index_(job.pool()),
      payloads_(index_, true) {
  index_.set_scope(kNowhere);
  index_.limit_patience();
}

void Reader::begin_without_logs(const News& news, bool revalidated) {
  informed_ = true;
  heard_ = news;
  looked_at_ = called_at_ = nanoseconds(CLOCK_MONOTONIC_COARSE);
  marks_ = Marks::none(file_.real());
  changes_in_cache_ = news.changes;
  real_file_changed_ = !revalidated && job_.cluster().spans_nodes();
}

// Nothing is asked of the file system or of other nodes, unless something may have happened since the last look.
void Reader::notice_remote_changes() {
  job_.cluster().mailbox()->poll(true);
  const News news = News::heard_by(state_);
  const uint64_t local = state_.local_changes;
  const bool watchful = strict_ && job_.pool().knows_of_deferred_logs();
  const uint64_t now = watchful ? nanoseconds(CLOCK_MONOTONIC_COARSE) : 0;
  const bool expired = watchful && now - looked_at_ > kLongestTrust;
  const bool may_miss_news = watchful && job_.cluster().news_may_be_missed();
  // The metadata server is not polled on behalf of a program that is simply reading on.
  const bool awaits_change = now - std::exchange(called_at_, now) > kLongestTrust || repeats_;
  if (!informed_ || (strict_ && news.enrolments != heard_.enrolments) || (expired && (may_miss_news || awaits_change)))
    marks_.reset();
  poll_writers_ = poll_writers_ || may_miss_news || (strict_ && news.writes != heard_.writes);
  heard_.writes = news.writes;
  if (!informed_ || expired || (strict_ && (news.changes != heard_.changes || news.enrolments != heard_.enrolments))) {
    std::vector<HolderId> holder_ids = job_.holders().census(job_.self(), file_, marks_).all;
    std::erase_if(holder_ids, [&](const HolderId& holder_id) { return holder_id.node == job_.cluster().node(); });
    holders_changed_ = holders_changed_ || holder_ids != remote_holder_ids_;
    real_file_changed_ = real_file_changed_ || !informed_ || holder_ids != remote_holder_ids_;
    remote_holder_ids_ = std::move(holder_ids);
    poll_everyone_ = informed_ = true;
    heard_ = news;
    looked_at_ = now;
  }
  // This node may have drained other nodes' logs, and then written past them.
  if (std::exchange(local_changes_, local) != local && !remote_holder_ids_.empty()) poll_everyone_ = true;
}

void Reader::catch_up() {
  if (job_.cluster().spans_nodes()) notice_remote_changes();
  if (const uint64_t version = state_.files_version; version != files_version_ || holders_changed_) {
    std::vector<HolderId> holder_ids = job_.holders().on_this_node(file_);
    holder_ids.insert(holder_ids.end(), remote_holder_ids_.begin(), remote_holder_ids_.end());
    poll_everyone_ = index_.set_holders(Holders::reach(job_.self(), holder_ids)) || poll_everyone_;
    files_version_ = version;
    holders_changed_ = false;
  }
  const Poll poll = poll_everyone_ ? Poll::kAll : poll_writers_ ? Poll::kWriters : Poll::kThisNode;
  const bool drained_elsewhere = despite_interruptions(job_.holders(), job_.self(), file_, remote_holder_ids_,
                                                       [&] { return index_.refresh(poll); });
  poll_everyone_ = poll_writers_ = false;
  // Read after the logs, since a node counts a change before it frees records that others have written.
  const uint64_t changes = state_.remote_changes;
  const bool counted = std::exchange(changes_in_cache_, changes) != changes && job_.cluster().spans_nodes();
  real_file_changed_ = real_file_changed_ || drained_elsewhere || counted;
  if (strict_ || real_.writable()) real_reader_.doubt_cache();
}

RealFile& Reader::real() {
  if (real_file_changed_) real_.revalidate();
  real_file_changed_ = false;
  return real_;
}

uint64_t Reader::read_real(const Extent& extent, std::byte* target) {
  if (real_file_changed_) real(), real_reader_.doubt_cache();
  return real_reader_.read(extent, target);
}

void Reader::focus(const Extent& extent) {
  while (index_.focus(extent)) catch_up();
  if (!may_drain_ || index_.fits(extent)) return;
  // The real file needs no index. If the logs cannot go there, the index has to grow after all.
  may_drain_ = !failure_of([&] { drain(job_, job_.self(), file_, Thoroughness::kWhole); });
  forget();
  catch_up();
  while (index_.focus(extent)) catch_up();
}

// Reads from another node may fail half done.
template <typename Work>
auto Reader::distrusting_failure(Work&& work) {
  try {
    return work();
  } catch (const std::exception&) {
    failure_of([&] { payloads_.wait(); });
    index_.distrust();
    throw;
  }
}

FileOffset Reader::logged_end() {
  distrusting_failure([&] {
    do {
      catch_up();
    } while (!index_.validate());
  });
  return index_.empty() ? 0 : index_.bounds().end;
}

uint64_t Reader::size() {
  repeats_ = true;
  const FileOffset logged = logged_end();
  // In this order: a record that has gone meanwhile is in the real file.
  return std::max(logged, real().status().size);
}

bool Reader::has_deferred_logs() {
  if (!job_.pool().knows_of_deferred_logs()) return false;
  if (job_.cluster().spans_nodes()) notice_remote_changes();
  return !remote_holder_ids_.empty() || file_.log().has_value();
}

bool Reader::logged(const Extent& extent) {
  return distrusting_failure([&] {
    bool there = false;
    do {
      catch_up();
      focus(extent);
      there = !index_.empty() && index_.next_logged(extent.first) < extent.end;
    } while (!index_.validate());
    return there;
  });
}

uint64_t Reader::read(const View& view, uint64_t position, std::byte* target, uint64_t bytes) {
  repeats_ = std::exchange(last_position_, position) == position;
  return distrusting_failure([&] {
    catch_up();
    if (!view.contiguous()) return read_scattered(view, position, target, bytes);
    const FileOffset first = view.offset_of(position);
    return read({first, first + bytes}, target);
  });
}

uint64_t Reader::read(const Extent& extent, std::byte* target) {
  if (index_.snapshots().empty()) return read_real(extent, target);
  if (const std::byte* bytes = index_.follow(extent)) {
    // A longer copy is quicker with the processor's own prefetching alone.
    if (extent.size() < kPage) prefetch<false>(bytes + std::max(extent.size(), kKiB), extent.size());
    std::memcpy(target, bytes, extent.size());
    if (index_.validate_followed()) return extent.size();
  }
  FileOffset offset = extent.first;
  while (offset < extent.end) {
    const Extent step{offset, std::min(extent.end, offset + kLargestFetch)};
    focus(step);
    index_.resolve(index_.empty() ? Extent{offset, extent.end} : step, resolution_);
    const uint64_t got = read_resolved(offset, target + (offset - extent.first));
    if (!index_.validate()) {
      catch_up();
      continue;
    }
    if (resolution_.pieces.size() == 1) index_.note_read(resolution_.pieces.front());
    offset += got;
    if (offset < resolution_.end) break;
  }
  return offset - extent.first;
}

uint64_t Reader::read_resolved(FileOffset first, std::byte* target) {
  const std::vector<Piece>& pieces = resolution_.pieces;
  if (const uint64_t fetched = payloads_.request(pieces)) file_.counters().add(kBytesReadRemotely, fetched);

  // One read of the real file serves all the holes. What lies between them is overwritten below.
  Extent holes{first, resolution_.end};
  for (auto piece = pieces.begin(); piece != pieces.end() && piece->offset == holes.first; ++piece)
    holes.first = piece->end();
  for (auto piece = pieces.rbegin(); !holes.empty() && piece != pieces.rend() && piece->end() == holes.end; ++piece) {
    holes.end = piece->offset;
  }
  FileOffset end = resolution_.end;
  if (!holes.empty()) {
    const FileOffset real_end = holes.first + read_real(holes, target + (holes.first - first));
    if (real_end < holes.end) {
      end = std::clamp(index_.empty() ? 0 : index_.bounds().end, real_end, end);
      std::memset(target + (real_end - first), 0, std::min(end, holes.end) - real_end);
    }
  }
  payloads_.wait();
  if (pieces.size() == 1) prefetch<false>(payloads_.of(pieces[0]), std::min<uint64_t>(pieces[0].length, kPage));
  for (const Piece& piece : pieces) std::memcpy(target + (piece.offset - first), payloads_.of(piece), piece.length);
  return end - first;
}

// Gathers neighbouring small pieces into batches, each of which spans at most one sieve.
uint64_t Reader::read_scattered(const View& view, uint64_t position, std::byte* target, uint64_t bytes) {
  uint64_t done = 0;
  uint64_t batched = 0;
  const auto flush = [&] {
    const uint64_t got = batched == 0 ? 0 : read_batch(target + done);
    done += got;
    batch_.clear();
    return got == std::exchange(batched, 0);
  };
  batch_.clear();
  bool more = true;
  view.walk(position, bytes, [&](Pattern rest) {
    while (rest.count != 0) {
      const FileOffset last_end = batch_.empty() ? rest.start : batch_.back().bounds().end;
      FileOffset limit = (batch_.empty() ? rest.start : batch_.front().start) + kSieveSize;
      const bool small = rest.length <= kLargestGap;
      if (!small || rest.start < last_end || rest.start - last_end > kLargestGap || rest.piece(0).end > limit) {
        more = flush();
        if (!more) return false;
        limit = rest.start + kSieveSize;
      }
      Pattern part = rest;
      part.count = small && rest.stride - rest.length <= kLargestGap ? rest.first_ending_after(limit) : 1;
      batch_.push_back(part);
      batched += part.bytes();
      rest.start += part.count * rest.stride;
      rest.count -= part.count;
    }
    return true;
  });
  if (more) flush();
  return done;
}

uint64_t Reader::read_batch(std::byte* target) {
  const Extent span{batch_.front().start, batch_.back().bounds().end};
  uint64_t pieces = 0;
  for (const Pattern& pattern : batch_) pieces += pattern.count;
  if (pieces > 1) focus(span);  // A lone piece may be long, and is read a step at a time.
  const bool sieve = pieces > 1 && (span.size() / pieces < kTinyStride || index_.next_logged(span.first) >= span.end);
  Extent present = span;
  if (sieve) {
    sieve_.resize(kSieveSize);
    present.end = span.first + read(span, sieve_.data());
  }
  uint64_t done = 0;
  for (const Pattern& pattern : batch_) {
    for (uint64_t index = 0; index < pattern.count; ++index) {
      const Extent piece = pattern.piece(index) & present;
      const uint64_t got = sieve ? piece.size() : read(piece, target + done);
      if (sieve && got != 0) std::memcpy(target + done, sieve_.data() + (piece.first - span.first), got);
      done += got;
      if (got < pattern.length) return done;
    }
  }
  return done;
}

}  // namespace pmembb
