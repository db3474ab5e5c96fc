#include "logstore/drain/burst_drain.hpp"

#include "logstore/drain/shared_drain.hpp"
#include "logstore/file/witness.hpp"

namespace pmembb {
namespace {

// A piece of this size makes a good write by itself.
constexpr uint64_t kLongPiece = 64 * kKiB;
// The share of a stretch of the file that must be logged for it to count as dense.
constexpr double kDense = 0.98;

// Runs `write`, which notes in the log how far it has got and returns whether that was to `end`.
template <typename Write>
bool drain_with(BufferedFile& file, FileLog& log, FileOffset end, Write&& write) {
  if (!log.live()) return true;
  bool finished = false;
  const auto failure = failure_of([&] {
    dismiss_helpers(log);
    finished = write();
    free_drained_records(file, log);
  });
  if (failure) throw Error(*note_outcome(file, log, failure));
  if (finished && end == kEndOfLog) note_outcome(file, log, std::nullopt);
  file.remove_if_unused(log);
  return finished;
}

}  // namespace

bool drain_bursts(BufferedFile& file, FileLog log, const RangeWriter::Gate& proceed) {
  return drain_with(file, log, kEndOfLog, [&] { return write_node_log(file, log, {.proceed = proceed}); });
}

void drain_bursts_now(BufferedFile& file, FileLog log, const std::function<FileOffset()>& wanted_end) {
  const DrainLock lock = help_until_locked(file, log);
  const FileOffset end = log.live() ? wanted_end() : 0;
  if (end == 0) return;
  drain_with(file, log, end, [&] {
    const BufferedFile::OwnChange own_change(file, file.log(), BufferedFile::OwnChange::Known::kToThisNode);
    const uint64_t cut = log.seal();
    if (!write_with_helpers(file, log, cut, end)) return write_node_log(file, log, {.range = {0, end}});
    log.advance(cut, end);
    return true;
  });
}

void drain_all_bursts(BufferedFile& file) {
  if (const auto log = file.burst_log()) drain_bursts_now(file, *log, [] { return kEndOfLog; });
}

std::optional<Error> note_outcome(BufferedFile& file, const FileLog& log, const std::optional<Error>& failure) {
  const auto shown = failure ? std::optional(file.drain_error(*failure)) : std::nullopt;
  file.set_failure(shown);
  failure_of([&] {  // Whatever keeps the witness from being renewed, the drain's own failure is the one to report.
    if (failure && log.in_use_by_running_job()) Witness(log).observe(file.real());
    Witness(log).set_failed(failure.has_value());
  });
  return shown;
}

FileOffset dense_end(const FileLog& log) {
  // Each segment is taken to spread its bytes evenly between its bounds.
  std::vector<std::pair<FileOffset, double>> steps;
  for (const Segment& segment : log.segments()) {
    const SegmentEntry& entry = segment.entry();
    if (!segment.state().sealed() || segment.unwritten().empty()) continue;
    const uint64_t piece = entry.shape != 0 ? static_cast<uint32_t>(entry.shape) : 0;
    const double density = piece >= kLongPiece ? 1 : static_cast<double>(entry.bytes) / (entry.end - entry.first);
    steps.emplace_back(segment.unwritten().first, density);
    steps.emplace_back(entry.end, -density);
  }
  std::ranges::sort(steps);
  FileOffset end = 0;
  double density = 0;
  double dense_less_sparse = 0;  // In bytes.
  double best = 0;
  for (size_t i = 0; i + 1 < steps.size(); ++i) {
    density += steps[i].second;
    const double bytes = density * static_cast<double>(steps[i + 1].first - steps[i].first);
    dense_less_sparse += density >= kDense ? bytes : -bytes;
    if (dense_less_sparse <= best) continue;
    best = dense_less_sparse;
    end = steps[i + 1].first;
  }
  return end;
}

uint64_t age_of(const FileLog& log) {
  const Stamp now = log.pool().clock().now();
  Stamp oldest = now;
  for (const Segment& segment : log.segments()) oldest = std::min<Stamp>(oldest, segment.entry().generation);
  return now - oldest;
}

}  // namespace pmembb
