#include "tests/simulation/model.hpp"

namespace pmembb::simulation {
namespace {

bool precedes(const Write& write, const Moment& later) {
  if (write.began.job != later.job) return write.began.job->ended <= later.job->began;
  if (write.ended == kNever) return false;
  if (write.began.node == later.node) return write.ended < later.time || later.knows.at(write.began.rank) > write.tick;
  return later.knows.at(write.began.rank) > write.tick;
}

bool hides(const Write& newer, const Write& older, const Moment& read, bool last) {
  const bool promised = newer.succeeded && !newer.may_be_lost && (last || !newer.may_be_late);
  const bool unordered =
      older.may_be_reordered && older.began.job == newer.began.job && older.began.node != newer.began.node;
  if (newer.meets_recovery && older.may_be_late && older.began.job != newer.began.job) return false;
  return promised && !unordered && precedes(older, newer.began) && precedes(newer, read);
}

}  // namespace

FileModel::FileModel() { add({.began = {&before_all_}, .ended = 0, .succeeded = true, .durable = true}, 0, kCells); }

Write& FileModel::add(const Write& write, int first_cell, int end_cell) {
  Write& added = writes_.emplace_back(write);
  for (int cell = first_cell; cell < end_cell; ++cell) cells_.at(cell).push_back(&added);
  return added;
}

bool FileModel::allows(const Moment& read, int cell, uint8_t byte, bool last) const {
  const std::vector<const Write*>& writes = cells_.at(cell);
  return std::ranges::any_of(writes, [&](const Write* write) {
    const auto hides_it = [&](const Write* newer) { return newer != write && hides(*newer, *write, read, last); };
    return byte_of(write->label, cell) == byte && std::ranges::none_of(writes, hides_it);
  });
}

void FileModel::check_read(const Moment& read, int first_cell, std::string_view bytes, bool last) const {
  for (size_t offset = 0; offset < bytes.size(); ++offset) {
    if (offset % kCellSize != 0 && bytes[offset] == bytes[offset - 1]) continue;
    const int cell = first_cell + static_cast<int>(offset / kCellSize);
    const auto byte = static_cast<uint8_t>(bytes[offset]);
    if (allows(read, cell, byte, last)) continue;
    std::string found = "bytes that nobody wrote";
    std::string right;
    for (const Write* write : cells_.at(cell)) {
      const std::string name = write->label == 0 ? "zeros" : fmt::format("write {}", write->label);
      if (byte_of(write->label, cell) == byte) found = name;
      if (allows(read, cell, byte_of(write->label, cell), last)) right += (right.empty() ? "" : " or ") + name;
    }
    violation(fmt::format("{}: byte {} of cell {} has {}, and not {}", last ? "wrong file" : "wrong read",
                          offset % kCellSize, cell, found, right));
  }
}

bool FileModel::has_races() const {
  return std::ranges::any_of(cells_, [](const std::vector<const Write*>& writes) {
    for (const Write* one : writes) {
      for (const Write* other : writes) {
        if (one->began.rank != other->began.rank && !precedes(*one, other->began) && !precedes(*other, one->began))
          return true;
      }
    }
    return false;
  });
}

void FileModel::check_size(const Moment& call, uint64_t size) const {
  for (int cell = static_cast<int>(size / kCellSize); cell < kCells; ++cell) {
    if (!allows(call, cell, 0, false)) violation(fmt::format("wrong size: {} bytes leave out cell {}", size, cell));
  }
}

}  // namespace pmembb::simulation
