// Feeds the pool reader damaged pools. An input is a list of changes to a small, busy pool, so that the fuzzer spends
// its time past the header's checksum. A change may also repair the checksum that it has broken, as an attacker would.

#include <fuzzer/FuzzedDataProvider.h>
#include <sys/stat.h>

#include "tests/logstore/scratch.hpp"

namespace pmembb {
namespace {

struct Seed {
  Seed() {
    Pool pool(volatile_pool(scratch.path()));
    Dice dice(1);
    for (const char* name : {"a", "b"}) {
      const auto file = buffered(pool, scratch / name);
      Appender appender(*file->begin_writing(DrainMode::kKeep));
      for (uint64_t i = 0; i < 20; ++i) append(appender, {i * 300, 100}, dice.bytes(100));
      drain_log(*file, appender.log(), {.range = {0, 1000}});
      for (int i = 0; i < 30; ++i) {
        const Pattern pattern = dice.pattern(20000);
        append(appender, pattern, dice.bytes(pattern.bytes()));
      }
    }
    path = pool.file().path();
    image.assign(pool.medium().bytes().begin(), pool.medium().bytes().end());
  }

  Scratch scratch;
  std::string path;
  std::vector<std::byte> image;
};

// On the heap, where AddressSanitizer sees any access past the pool.
struct HeapMedium : Medium {
  explicit HeapMedium(std::span<std::byte> bytes) : Medium(bytes, MediumKind::kFsdax) {}
  void stream(std::byte* /*target*/, const std::byte* /*source*/, size_t /*size*/) override {}
  void flush(const void* /*start*/, size_t /*size*/) override {}
  void fence() override {}
  bool reserve(std::span<std::byte> /*page*/) override { return true; }
  void fault_in(std::span<std::byte> /*range*/) override {}
};

void change(std::vector<std::byte>& image, FuzzedDataProvider& input) {
  const Geometry geometry(image.size());
  const auto at = [&](LogOffset offset) { return image.data() + static_cast<uint64_t>(offset); };
  const auto segment = input.ConsumeIntegralInRange<uint32_t>(0, 7);
  const LogOffset record = geometry.record(segment, input.ConsumeIntegralInRange<uint64_t>(0, 31));
  const std::array<std::pair<LogOffset, uint64_t>, 5> targets{{{LogOffset{0}, 256},
                                                               {geometry.file(segment % 3), sizeof(FileEntry)},
                                                               {geometry.entry(segment), sizeof(SegmentEntry)},
                                                               {record, sizeof(Record)},
                                                               {LogOffset{0}, image.size()}}};
  const auto [start, size] = targets.at(input.ConsumeIntegralInRange<size_t>(0, targets.size() - 1));
  std::byte* word = at(start + input.ConsumeIntegralInRange<uint64_t>(0, size / 8 - 1) * 8);
  const auto value = input.ConsumeIntegral<uint64_t>();
  if (input.ConsumeBool()) {
    *reinterpret_cast<CheckedWord*>(word) = value;
  } else {
    std::memcpy(word, &value, sizeof value);
  }
  if (!input.ConsumeBool()) return;
  auto& header = *reinterpret_cast<PoolHeader*>(image.data());
  header.checksum = header.expected_checksum();
  auto& changed = *reinterpret_cast<Record*>(at(record));
  if (changed.bytes() <= geometry.segment_size && changed.position + changed.bytes() <= geometry.segment_size) {
    changed.payload_checksum = crc32c(at(geometry.payload(segment) + changed.position), changed.bytes());
  }
  changed.checksum =
      changed.expected_checksum(reinterpret_cast<SegmentEntry*>(at(geometry.entry(segment)))->generation);
}

// All that the commands and a job do with a log that they have not written.
void read_all(Pool& pool) {
  pool.damaged_segments();
  for (FileLog& log : FileLog::all(pool)) {
    log.path();
    log.unwritten_bytes();
    for (const Segment& segment : log.segments()) segment.verify();
    if (log.in_use_by_running_job()) continue;
    log.recover();
    // Readers wait until a joint drain has decided these.
    if (log.state() == LogState::kPrepared) log.take_step(LogEvent::kAbort);
    if (log.state() == LogState::kCommitted) log.take_step(LogEvent::kConclude);
    log.verify(UINT64_MAX, {});
    const auto index = index_of(log);
    Resolution resolution;
    for (FileOffset offset = index->next_logged(0); offset < kEndOfLog; offset = index->next_logged(resolution.end)) {
      index->resolve({offset, offset + kDefaultBlockSize}, resolution);
      for (const Piece& piece : resolution.pieces) {
        if (piece.position + uint64_t{piece.length} > pool.geometry().segment_size) std::abort();
      }
    }
    log.take_step(LogEvent::kLeave);
    log.take_step(LogEvent::kRemove);
  }
}

}  // namespace
}  // namespace pmembb

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace pmembb;
  static const Seed seed;
  std::vector<std::byte> image = seed.image;
  FuzzedDataProvider input(data, size);
  const uint64_t boot = input.ConsumeBool() ? boot_id() : 1;
  while (input.remaining_bytes() != 0) change(image, input);
  try {
    Pool pool({.path = seed.path,
               .job = 0x5eed'0123'4567'89ab,
               .create = false,
               .map = [&](const Descriptor&, const std::string&) { return std::make_unique<HeapMedium>(image); },
               .boot = boot});
    read_all(pool);
  } catch (const Error&) {
    return 0;  // A refusal is a right answer.
  }
  return 0;
}
