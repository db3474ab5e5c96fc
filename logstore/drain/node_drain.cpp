#include "logstore/drain/node_drain.hpp"

#include <fmt/ranges.h>

#include "logstore/file/witness.hpp"

namespace pmembb {
namespace {

// A dense drain makes only a few writes smaller than this, for headers and the like.
constexpr uint64_t kDenseWrite = 64 * kKiB;
constexpr int kFewWrites = 8;
// Checksums are verified this far ahead of the writes, which then find the bytes in the cache.
constexpr uint64_t kStep = 16 * kMiB;

}  // namespace

bool write_node_log(BufferedFile& file, FileLog& log, const NodeDrain& drain) {
  if (log.needs_joint_drain()) throw InterruptedLog();
  const uint64_t cut = log.seal();
  FileOffset start = drain.range.end;
  bool size_recorded = false;
  for (const Segment& segment : log.segments()) {
    if (segment.entry().generation > cut || !segment.state().sealed() || segment.unwritten().empty()) continue;
    start = std::min(start, std::max(segment.unwritten().first, drain.range.first));
    size_recorded = size_recorded || segment.entry().size_recorded != 0;
  }

  FileOffset done = start;
  if (start < drain.range.end) {
    FileIndex index(file.pool());
    index.set_holders(std::array{Holder::of(log, cut)});
    index.refresh(FileIndex::Poll::kAll);
    FileOffset size = size_recorded ? file.real().status().size : kEndOfLog;
    index.limit_to_file_size(size);

    BufferedFile::OwnChange own_change(file, log.holds_bursts() ? file.log() : log, drain.known);
    RangeWriter writer(file, index, drain.block_size);
    int small_writes = 0;
    bool truncated = false;
    const auto gate = [&](const Extent& extent) {
      if (drain.dense_only && extent.size() < kDenseWrite && ++small_writes > kFewWrites) return false;
      if (drain.proceed && !drain.proceed(extent)) return false;
      // The program may truncate a closed file at any moment. The next drain then starts with its new size.
      truncated = size_recorded && file.truncated_below(size);
      if (truncated) return false;
      own_change.renew();
      if (log.holds_bursts()) Witness(log).announce(extent);
      return true;
    };
    for (FileOffset end = start; done == end && done < drain.range.end;) {
      const FileOffset first = std::min(index.next_logged(done), drain.range.end);
      end = std::min(round_down(first, kStep) + kStep, drain.range.end);
      if (const auto damage = log.verify(cut, {first, end}); !damage.empty()) {
        throw damage_error(file.real().path(), damage);
      }
      done = first == drain.range.end ? first : writer.write({first, end}, gate);
    }
    // Counting bytes as written before they are safe would lose them if the file system failed to write them back.
    log.holds_bursts() && log.in_use_by_running_job() ? file.secure_bursts()
                                                      : file.secure_drained(drain.synced || log.is_member());
    writer.require_nothing_lost();
  }
  if (drain.range.first == 0) log.advance(cut, done);
  return done == drain.range.end;
}

bool free_drained_records(BufferedFile& file, FileLog& log, const std::function<bool()>& overlaps_others) {
  const auto has_other_marks = [&] {
    const auto is_other = [&](const LogAddress& mark) { return mark != log.address(); };
    if (log.has_company()) return true;
    const Marks marks = Marks::fresh(file.real());
    return !marks.charters().empty() || std::ranges::any_of(marks.logs(), is_other);
  };
  if (log.is_member()) return false;  // Its records are part of other members' parity.
  if (!log.holds_bursts() && (log.needs_joint_drain() || (overlaps_others ? overlaps_others() : has_other_marks()))) {
    return false;
  }
  log.free_written();
  return true;
}

void postpone_write_behind(FileLog& log) { log.entry().next_write_behind = log.entry().intake + log.unwritten_bytes(); }

uint64_t write_behind_backlog(const FileLog& log) {
  return std::max<int64_t>(static_cast<int64_t>(log.entry().intake - log.entry().next_write_behind), 0);
}

std::string describe_ranges(std::span<const Damage> damage) {
  constexpr size_t kMostNamed = 8;
  std::vector<std::string> ranges;
  for (const auto& [extent, exact] : damage.first(std::min(damage.size(), kMostNamed))) {
    const std::string end = extent.end == kEndOfLog ? "the end" : std::to_string(extent.end - 1);
    ranges.push_back(fmt::format("{}{} to {}", exact ? "" : "somewhere from ", extent.first, end));
  }
  if (damage.size() > kMostNamed) ranges.push_back(fmt::format("and {} more ranges", damage.size() - kMostNamed));
  return fmt::format("{}", fmt::join(ranges, ", "));
}

Error damage_error(const std::string& path, std::span<const Damage> damage) {
  return Error(Cause::kDamaged, "the log of {} is damaged at bytes {}", quote(path), describe_ranges(damage))
      .worth_telling();
}

}  // namespace pmembb
