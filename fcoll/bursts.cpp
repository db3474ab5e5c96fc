#include "fcoll/bursts.hpp"

#include "logstore/drain/burst_drain.hpp"
#include "logstore/file/witness.hpp"

namespace pmembb {
namespace {

constexpr uint64_t kLongestWaitForNeighbours = kSecond / 10;
// Neighbours that have added nothing for this long are not about to.
constexpr uint64_t kNeighboursPause = kSecond / 500;

// How many writes this process's records would make by themselves.
uint64_t own_pieces(const FileLog& log) {
  uint64_t pieces = 0;
  for (const Segment& segment : log.segments()) {
    const SegmentEntry& entry = segment.entry();
    if (entry.job != log.pool().job() || entry.writer != log.pool().rank() || segment.records() == 0) continue;
    const Record& last = segment.record(segment.records() - 1);
    const bool contiguous = segment.state().sealed() && entry.bytes == entry.end - entry.first;
    pieces += contiguous ? 1 : uint64_t{segment.records()} * last.count;
  }
  return pieces;
}

}  // namespace

Bursts::Bursts(Pool& pool, AgentLink& agent, uint32_t ranks_on_node, bool spans_nodes)
    : pool_(pool), spans_nodes_(spans_nodes), window_(pool, ranks_on_node), agent_(agent), timer_(pool) {}

Bursts::Entry& Bursts::entry_of(const std::shared_ptr<BufferedFile>& file) {
  Entry& entry = entries_.try_emplace(file.get(), Entry{file}).first->second;
  any_.store(true, std::memory_order_release);
  return entry;
}

uint64_t Bursts::register_file(const std::shared_ptr<BufferedFile>& file) {
  const std::lock_guard lock(mutex_);
  return entry_of(file).file->burst_round();
}

std::optional<FileLog> Bursts::begin(const std::shared_ptr<BufferedFile>& file, const Extent& extent,
                                     const std::byte* data, uint64_t write_time) {
  const std::lock_guard lock(mutex_);
  if (closed_ || file->failure()) return std::nullopt;
  if (prepare_) prepare_();
  Entry& entry = entry_of(file);
  const RealFile& real = file->real();
  entry.write_time = write_time;
  while (!entry.log || !entry.log->live()) {
    entry.log = FileLog::find_or_create(pool_, real.id(), real.path(), 0, LogKind::kBurst);
    if (!entry.log) return std::nullopt;
    if (!entry.log->add_writers(1)) entry.log.reset();
  }
  entry.log->register_user();
  Witness witness(*entry.log);
  witness.observe(real);
  witness.add_sample(extent, data);
  return agent_.hand_over({AgentOrder::kWatchBursts}, real.descriptor()) ? entry.log : std::nullopt;
}

void Bursts::make_room(const BufferedFile& file) {
  const std::lock_guard lock(mutex_);
  if (const auto place = entries_.find(&file); place != entries_.end()) ++place->second.segments_taken;
  std::vector<StagingWindow::Burst> bursts;
  for (const auto& [address, entry] : entries_) {
    if (entry.log) bursts.push_back({entry.file.get(), *entry.log});
  }
  window_.make_room(bursts);
}

// The node's other writers may be about to fill the gaps between this process's pieces, and the last of them then
// drains for all. The wait is shorter than writing those pieces one by one would be.
void Bursts::await_neighbours(const Entry& entry) const {
  const FileLog& log = *entry.log;
  if (log.entry().polled.writers == 0) return;
  const uint64_t start = nanoseconds();
  const uint64_t patience = std::min(own_pieces(log) * entry.write_time / 2, kLongestWaitForNeighbours);
  uint64_t progress = log.progress();
  for (uint64_t now = start, moved_at = start; now - start < patience && now - moved_at < kNeighboursPause;
       now = nanoseconds()) {
    if (!log.live() || log.entry().polled.writers == 0) return;
    pool_.pause();
    if (const uint64_t latest = log.progress(); std::exchange(progress, latest) != latest) moved_at = now;
  }
}

void Bursts::finish(Entry& entry) {
  BufferedFile& file = *entry.file;
  file.end_burst_round();  // Before the seal, so that a writer with a later segment registers again.
  const bool known = file.failure().has_value();
  const auto failure = failure_of([&] {
    if (!entry.log || !entry.log->add_writers(-1) || own_pieces(*entry.log) == 0) return;
    // Trying again here would change the file under other nodes' witnesses. A sync or close tries for all.
    if (const auto earlier = file.failure()) throw Error(*earlier);
    await_neighbours(entry);
    drain_bursts_now(file, *entry.log, [&] { return own_pieces(*entry.log) != 0 ? kEndOfLog : 0; });
  });
  if (failure) file.note_lost_write(*failure);
  if (entry.log) failure_of([&] { file.remove_if_unused(*entry.log); });  // An empty log harms nobody.
  if (entry.log && (!entry.log->exists() || failure)) agent_.tell({});
  if (spans_nodes_) file.publish();
  if (failure && !known) throw Error(*failure);
}

void Bursts::note_ended() {
  if (std::ranges::none_of(entries_, [](const auto& item) { return item.second.log.has_value(); })) window_.reset();
  // Last, so that other threads wait for the lock until the bursts are in their files.
  any_.store(!entries_.empty(), std::memory_order_release);
}

void Bursts::take_step() {
  wrote_.store(false, std::memory_order_relaxed);
  step_.store(step_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
}

void Bursts::end_all(const BufferedFile* spared) {
  take_step();
  if (!any_) return;
  const Inside inside;
  const std::lock_guard lock(mutex_);
  for (auto next = entries_.begin(); next != entries_.end();) {
    const auto place = next++;
    const bool spare = place->first == spared && place->second.log;
    const std::shared_ptr<BufferedFile> file = place->second.file;
    if (auto failure = failure_of([&] { spare ? file->publish() : finish(entries_.extract(place).mapped()); })) {
      failure->tell();
    }
  }
  note_ended();
}

void Bursts::end(BufferedFile& file) {
  take_step();
  const std::lock_guard lock(mutex_);
  auto entry = entries_.extract(&file);
  if (!entry) return;
  const auto failure = failure_of([&] { finish(entry.mapped()); });
  if (entries_.empty() || entry.mapped().log) note_ended();
  if (failure) throw Error(*failure);
}

std::shared_ptr<BufferedFile> Bursts::largest() {
  if (!any_) return nullptr;
  const std::lock_guard lock(mutex_);
  const auto most = std::ranges::max_element(entries_, {}, [](const auto& item) { return item.second.segments_taken; });
  return most == entries_.end() || most->second.segments_taken == 0 ? nullptr : most->second.file;
}

}  // namespace pmembb
