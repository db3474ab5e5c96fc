#pragma once

#include <array>
#include <climits>

#include "base/units.hpp"
#include "logstore/pool/extent.hpp"
#include "logstore/pool/word.hpp"

// The pool as it lies on the medium. docs/format.md is the specification; a change here needs a new version there.
// Fields that must change together share a cache line, whose stores reach the medium in program order.
namespace pmembb {

// A position in a pool.
enum class LogOffset : uint64_t {};
constexpr LogOffset operator+(LogOffset offset, uint64_t bytes) {
  return LogOffset{static_cast<uint64_t>(offset) + bytes};
}

// Orders writes: nanoseconds of a hybrid logical clock.
using Stamp = uint64_t;

inline constexpr uint32_t kFormatVersion = 2;
inline constexpr uint64_t kCacheLine = 64;
inline constexpr uint64_t kPage = 4 * kKiB;
inline constexpr uint64_t kHugePage = 2 * kMiB;

using Magic = std::array<char, 8>;
inline constexpr Magic kPoolMagic{'P', 'M', 'E', 'M', 'B', 'B', '\r', '\n'};
inline constexpr Magic kUnfinishedMagic{'P', 'M', 'E', 'M', 'B', 'B', '.', '.'};

// The choices that, with its size, place everything in a pool.
struct Shape {
  uint32_t segment_size;
  uint32_t cell_count;

  // What every pool of format 1 has.
  static Shape of_format_1(uint64_t pool_size);
  // For a new pool. One for `staging` has small segments, because each writer occupies at least one.
  static Shape of(uint64_t pool_size, bool staging = false);
  bool suits(uint64_t pool_size) const;
};

// Written by formatting and by migration.
struct PoolHeader {
  // No feature has been defined yet.
  static constexpr uint64_t kKnownFeatures = 0;

  Magic magic;
  uint32_t version;
  uint32_t checksum;  // From `id` to `required_features`. Format 1 ends with `owner`.
  uint64_t id;
  uint64_t size;
  uint64_t owner;
  Shape shape;
  uint64_t required_features;  // A release that does not know one of these bits must leave the pool alone.
  uint64_t optional_features;  // A release clears the bits that it does not know, and so voids what they stand for.

  uint32_t expected_checksum() const {
    const size_t end = version == 1 ? offsetof(PoolHeader, shape) : offsetof(PoolHeader, optional_features);
    return crc32c(&id, end - offsetof(PoolHeader, id));
  }
};

// What the pool's users share. Only `ready`, `boot` and `cache` mean anything once they have all gone.
struct PoolState {
  alignas(kCacheLine) Word ready;  // Nonzero: the pool stays when a job ends.
  Word boot;
  Word last_generation;
  Word lowest_free;          // Where to look for a free segment first.
  Word drain_clock;          // When the background drain may write next, under a rate cap.
  Word background_failures;  // Counts them, so that ranks ask their agent only after one.

  alignas(kCacheLine) Word clock_offset;
  Word segments_in_use;  // No entry at or past these indexes is taken.
  Word files_in_use;
  Word files_version;   // Changes when a file entry comes or goes.
  Word local_changes;   // Counts this node's changes that other nodes' readers cannot find by polling.
  Word remote_changes;  // Counts such changes that have been heard of from other nodes.
  // The same two for changes that may have put a mark on a file.
  Word local_enrolments;
  Word remote_enrolments;

  // No record of a deferred log that this node knows of has a later stamp. 0 until it hears of such a log.
  alignas(kCacheLine) Word stamp_bound;
  // The same two again for writes to deferred logs. The first is odd while there are writes that no node has been told
  // of, and whoever tells one makes it even again.
  Word local_writes;
  Word remote_writes;  // Grows with all news from other nodes.
  Word cache;          // 0 while no segment has been used as cache, or else one of these.

  static constexpr uint64_t kCacheIsUsed = 1;
  static constexpr uint64_t kCacheIsWanted = 2;  // After the job, so that even a pool that is not ready stays.
};

// The shared file pointer and the atomic-mode lock of one collective open.
struct alignas(kCacheLine) Cell {
  Word job;
  Word pointer;
  Word next_ticket;
  Word serving;
  Word stamp;
};

// Bounds on file offsets that processes share. Readers may see each word change by itself.
struct Zone {
  // The shape of the tree in zones.hpp.
  static constexpr uint32_t kFanOut = 32;
  static constexpr int kLevels = 3;

  Word first;
  Word end;

  Extent extent() const { return {first, end}; }
  Zone& operator=(const Extent& extent) {
    first = extent.first;
    end = extent.end;
    return *this;
  }
};

// These two store a log's state, which log_state.hpp explains. The id of a joint drain lies above a phase's bits.
enum class Phase : uint64_t { kOpen = 0, kPrepared = 1, kFreeing = 2, kCommitted = 3 };
inline constexpr int kPhaseBits = 2;
enum class Standing : uint64_t { kLive = 0, kLeaving = 1, kSetAside = 2 };

enum class LogKind : uint64_t {
  // The real file has a mark for it. Its records are ordered with other nodes', and stay until they are drained.
  kDeferred = 0,
  // Nothing outside its node knows of it. It is drained before its writers can tell another node of their writes.
  kBurst = 0x7473727562,  // "burst", so that damage is unlikely to make one.
};

// One file's log on this node.
struct FileEntry {
  alignas(kCacheLine) CheckedWord token;  // Random; 0 in a free entry.
  Word inode;
  Word birth;
  Word device;
  CheckedWord phase;
  CheckedWord standing;
  Word mode;  // The DrainMode of the last writer.
  Word job;   // The job that answers for the log.

  alignas(kCacheLine) Word modified;  // The real file's modification time after our last change to it.
  Word own_changes;                   // Changes to it that are under way,
  Word own_change_began;              // and the time of day when the last one began.
  Word rebooted;                      // The node has rebooted since, which may have undone unsynced changes.
  Word independent;                   // The job ended cleanly, and no other node's log overlaps this one.
  Word enrolment;                     // 0 for none, one of the two below, or else its home's token << 12 | slot.
  Word real_file_unsynced;            // It holds changes of ours that a power loss would undo.
  Word has_durable_records;

  // What readers poll.
  struct alignas(kCacheLine) Polled {
    Word token;
    Word version;  // Odd while the file's set of segments is changing.
    Word epoch;    // Changes before records go. Odd while the log is undecided.
    Word writers;  // Handles that have written since their last sync.
    Zone bounds;   // Of what the sealed segments hold.
    // These two only fill the line.
    Word home_pool;  // A follower's.
    Word roster;     // A home's: the places that have been used << 32 | its segment's index + 1.
  } polled;

  static constexpr uint64_t kOwnMark = 1;
  static constexpr uint64_t kMember = 2;  // Of a set, which a charter lists.

  // The holder of the drain lock forbids new segments.
  static constexpr uint64_t kFrozen = 1;
  // Other nodes' aggregators may be writing its records, even if the drain lock is free.
  static constexpr uint64_t kExposed = 2;
  // A handle that lacks some of the job's nodes has written to it. Its syncs do not reach what those nodes write for
  // it.
  static constexpr uint64_t kPartialWriters = 4;
  // It may not have its mark, or its place on a roster, yet. A member's charter may also be going.
  static constexpr uint64_t kUnconfirmed = 8;

  alignas(kCacheLine) Word joint_flags;
  Word drain_wanted;       // Asks a background drain to give way.
  Word intake;             // Bytes of log space handed to writers, ever.
  Word next_write_behind;  // The intake at which write-behind is next worth trying.
  Word closed_at;          // On the monotonic clock: when a close last left data in the log.
  Word recovered_by;       // The job that last ran recovery on it.
  Word kind;
  Word background_requests;  // Counts those that the agent has yet to meet. 0 cancels them.
};

// A place in a home's roster.
struct alignas(kCacheLine) RosterEntry {
  Word pool;
  Word
      slot_and_checksum;  // The slot << 32 | the checksum of the follower's pool, slot and token, and its home's token.
  std::array<char, 40> host;
  Word token;  // 0 in a free place. Stored last.
};

// The token of a log's side segments, which readers and drains pass over: its roster, its copies of a charter, and
// whatever it has yet to admit.
constexpr uint64_t side_token(uint64_t token) { return token ^ 1; }

// A log, as a charter lists it.
struct MemberEntry {
  uint64_t pool;
  uint64_t token;
  uint32_t slot;
  uint32_t set;
  std::array<char, 40> host;  // Ended by a zero.
};

// What a charter says beside its members.
struct CharterTerms {
  uint64_t lineage;    // Random, and the same in all versions.
  uint64_t version;    // Greater in each later one.
  uint32_t unit_size;  // No member puts more than this in a segment.
  uint8_t losses;      // So many members of each set are meant to be dispensable,
  uint8_t covered;     // and so many are.
  uint16_t mending;    // Nonzero while segments of lost members may have yet to be rebuilt.
};

// The start of a side segment that holds a charter. The members follow, set by set.
struct alignas(kCacheLine) CharterHeader {
  uint32_t checksum;  // Of the rest of these 32 bytes, and of the members.
  uint32_t count;
  CharterTerms terms;
};

// What a member knows of its own set. It takes the end of the log's path entry.
struct alignas(kCacheLine) SetEntry {
  static constexpr uint32_t kMostMembers = 16;

  // What a member holds that a sync or close has acknowledged.
  struct Share {
    Extent bounds{0, 0};
    uint64_t bytes = 0;
  };

  CharterTerms terms;
  uint32_t count;
  uint32_t own_place;   // Among these members,
  uint64_t own_number;  // and among all of the charter's.
  alignas(kCacheLine) std::array<MemberEntry, kMostMembers> members;
  std::array<Share, kMostMembers> shares;
};

// A sealed segment as parity covers it: its first `head` bytes, and then its records.
struct Unit {
  uint64_t generation;  // Names it among a charter's members, wherever it is.
  uint32_t head;
  uint32_t records;
  Extent bounds;
};

// The start of a segment that holds parity: one row of a stripe of units.
struct alignas(kCacheLine) ParityHeader {
  static constexpr uint32_t kRoom = kKiB;  // The parity begins here.
  static constexpr uint32_t kMostRows = 2;
  // In `notes`, above a bit for each unit whose `size_recorded` is set. All rows were there when this one was.
  static constexpr uint64_t kAcknowledged = uint64_t{1} << SetEntry::kMostMembers;

  struct Fixed {
    uint32_t row;
    uint32_t count;
    uint32_t length;
    uint32_t parity_checksum;
    std::array<Unit, SetEntry::kMostMembers - 1> units;
  };

  CheckedWord notes;
  uint64_t checksum;  // Of `fixed`.
  Fixed fixed;
};

using PathEntry = std::array<char, PATH_MAX>;

// The blocks of a burst log that the holder of its drain lock invites other ranks to write. It lies before the witness.
struct DrainOffer {
  alignas(kCacheLine) Word cut;  // The segments up to this generation,
  Word end;                      // below this file offset. 0 once nobody is helping any more.
  Word rest;                     // How far before `end` the next block starts. 0 when the offer is closed.
  Word unfinished;               // Blocks that have been taken and not written.
  Word helpers;
};

// What a burst log knows of its real file. It takes the end of the log's path entry.
struct WitnessEntry {
  struct Sample {
    Word offset;
    Word summary;  // The length << 32 | the checksum of the bytes there. 0 for no sample.
  };

  alignas(kCacheLine) Word size;
  Word modified;
  Word seen_at;       // The stamp at which the file had that size and modification time.
  Word announced_at;  // The stamp at which this node last began to write to the file.
  Word failed;        // A drain has failed, and the user has been told that the log keeps the data.
  alignas(kCacheLine) std::array<Sample, 4> samples;
};

// A deferred log's evidence of whose real file it is. It lies in the log's path entry, unless the path is too long.
struct DeferredWitnessEntry {
  alignas(kCacheLine) Word owner;  // The log's token plus the file's inode number. Otherwise the rest means nothing.
  Word size;                       // The real file's, when it had the modification time in the file entry.
  Word old_end;                    // Its size before the last close lengthened it.
  Word end;                        // Of the bytes that it made room for, on all nodes.
  Word noted_at;                   // The time of day at which this node last renewed the file's activity note.
  Word ended_cleanly;              // The job has recorded the file's time on all of its nodes.
  Word searched;                   // A job has searched for the file in vain.
  WitnessEntry::Sample anchor;     // The last bytes that a close has written.
  std::array<WitnessEntry::Sample, 3> samples;
  std::array<char, 136> handle;  // A struct file_handle, or zeros.
};

// The word through which a segment's one writer publishes records.
struct SegmentState {
  static constexpr uint64_t kSealed = 1;                 // No record will be added.
  static constexpr uint64_t kBusy = 2;                   // A record is being added.
  static constexpr uint64_t kSealing = kSealed | kBusy;  // Someone other than the writer is making the summary.
  static constexpr uint64_t kOneRecord = 4;
  static constexpr int kGenerationShift = 24;

  uint64_t bits;

  static SegmentState of(uint64_t generation, uint64_t records) {
    return {generation << kGenerationShift | records * kOneRecord};
  }
  bool sealed() const { return (bits & kSealing) == kSealed; }
  bool busy() const { return (bits & kSealing) == kBusy; }
  uint32_t records() const { return (bits & ((uint64_t{1} << kGenerationShift) - 1)) / kOneRecord; }
};

enum class Verdict : uint64_t { kUnchecked = 0, kClaimed = 1, kSound = 2, kDamaged = 3 };

struct SegmentEntry {
  alignas(kCacheLine) Word state;
  Word generation;          // Unique to this use of the segment, and greater than those of earlier uses of any.
  CheckedWord durable;      // This many records are persistent.
  CheckedWord freed_below;  // The records' bytes below this file offset are freed.
  CheckedWord next_freed_below;
  // 1 if a close made the real file long enough: if it is shorter now, someone truncated it. Or else one of the
  // two constants below.
  CheckedWord size_recorded;
  Word job;
  CheckedWord token;  // The file's; 0 in a free segment. Stored last.

  // A summary of a sealed segment, rebuilt by recovery.
  alignas(kCacheLine) Word first;
  Word end;
  Word bytes;
  Word stride;
  Word shape;          // If the records form one run: pieces per record << 32 | piece length. Otherwise 0.
  Word written_below;  // The bytes below this file offset have been written to the real file, provisionally.
  Word verdict;
  Word writer;  // The rank in `job`.

  // The segment has no records, and goes when those of its stripe do.
  static constexpr uint64_t kParity = 2;

  bool holds_parity() const { return size_recorded == kParity; }
  // The segment is free, and has the bytes from `first` to `end` of a real file. See cache.hpp.
  static constexpr uint64_t kCache = 3;
  bool holds_cache() const { return token == 0 && size_recorded == kCache; }
  bool caches(uint64_t version) const { return job == version && holds_cache(); }
  Word& cached_version() { return job; }
  Word& cached_file() { return bytes; }
  bool intact() const {
    return token.valid() && durable.valid() && freed_below.valid() && next_freed_below.valid() && size_recorded.valid();
  }
};

// Describes one write, or part of one. Payloads grow up from a segment's start, and these grow down from its end.
struct Record {
  static constexpr uint64_t kLargestPayload = kMiB;
  // Payloads of this size and more are streamed past the cache, so they take whole cache lines.
  static constexpr uint64_t kStreamedPayload = kKiB;

  FileOffset start;
  Stamp stamp;
  uint32_t stride;
  uint32_t length;
  uint32_t count;
  uint32_t position;  // Of the payload, in the segment.
  uint32_t payload_checksum;
  uint32_t checksum;  // Of the fields above, seeded so that a record left by an earlier use of the segment fails.

  Pattern pattern() const { return {start, length, stride, count}; }
  uint64_t bytes() const { return uint64_t{length} * count; }
  uint32_t expected_checksum(uint64_t generation) const {
    const auto seed = static_cast<uint32_t>(generation ^ generation >> 32);
    return crc32c(this, offsetof(Record, payload_checksum), seed) ^ payload_checksum;  // The two sums run side by side.
  }
  bool valid(uint64_t generation, uint64_t segment_size) const {
    return checksum == expected_checksum(generation) && bytes() != 0 && bytes() <= kLargestPayload &&
           (count == 1 || stride >= length) && position + bytes() <= segment_size && start < kEndOfLog &&
           pattern().bounds().end <= kEndOfLog;
  }

  // The distance between consecutive payloads of this size.
  static constexpr uint64_t pitch(uint64_t bytes) {
    return bytes < kStreamedPayload ? bytes : round_up(bytes, kCacheLine);
  }
};

static_assert(sizeof(PoolHeader) == 64 && sizeof(PoolState) == 192 && sizeof(Cell) == 64);
static_assert(sizeof(FileEntry) == 256 && sizeof(SegmentEntry) == 128 && sizeof(Record) == 40);
static_assert(sizeof(WitnessEntry) == 128 && sizeof(DeferredWitnessEntry) == 256 && sizeof(RosterEntry) == 64);
static_assert(sizeof(MemberEntry) == 64 && sizeof(SetEntry) == 1472 && sizeof(ParityHeader) == 512);

// Where everything is, which follows from the pool's size and shape.
struct Geometry {
  static constexpr LogOffset kState{kCacheLine};
  static constexpr LogOffset kCells{kPage};
  static constexpr uint32_t kMostFiles = 4096;
  static constexpr uint64_t kLongestBurstPath = sizeof(PathEntry) - sizeof(DrainOffer) - sizeof(WitnessEntry);
  static constexpr uint64_t kLongestMemberPath = sizeof(PathEntry) - sizeof(SetEntry);
  static constexpr uint64_t kLongestWitnessedPath = kLongestMemberPath - sizeof(DeferredWitnessEntry);

  Geometry(uint64_t pool_size, const Shape& shape);
  explicit Geometry(uint64_t pool_size) : Geometry(pool_size, Shape::of(pool_size)) {}

  Shape shape() const { return {static_cast<uint32_t>(segment_size), cell_count}; }

  LogOffset cell(uint32_t index) const { return kCells + index * sizeof(Cell); }
  LogOffset file(uint32_t slot) const { return files + slot * sizeof(FileEntry); }
  LogOffset path(uint32_t slot) const { return paths + slot * sizeof(PathEntry); }
  LogOffset witness(uint32_t slot) const { return path(slot) + (sizeof(PathEntry) - sizeof(WitnessEntry)); }
  LogOffset deferred_witness(uint32_t slot) const { return path(slot) + kLongestWitnessedPath; }
  LogOffset offer(uint32_t slot) const { return path(slot) + kLongestBurstPath; }
  LogOffset set(uint32_t slot) const { return path(slot) + kLongestMemberPath; }
  LogOffset entry(uint32_t segment) const { return entries + segment * sizeof(SegmentEntry); }
  LogOffset payload(uint32_t segment) const { return segments + segment * segment_size; }
  LogOffset record(uint32_t segment, uint64_t index) const {
    return payload(segment) + (segment_size - (index + 1) * sizeof(Record));
  }
  uint32_t zone_count(int level) const {
    return divide_up(level == 0 ? segment_count : zone_count(level - 1), Zone::kFanOut);
  }
  LogOffset zone(int level, uint32_t index) const {
    return (level == 0 ? zones : zone(level - 1, zone_count(level - 1))) + index * sizeof(Zone);
  }
  uint32_t most_records() const { return segment_size / (sizeof(Record) + 1); }

  uint64_t size;
  uint64_t segment_size;
  uint32_t segment_count;
  uint32_t cell_count;
  uint32_t file_count;
  LogOffset files, entries, zones;
  LogOffset backing;  // A byte for each huge page of the pool: nonzero once the medium has space behind it.
  LogOffset paths, segments;
};

}  // namespace pmembb
