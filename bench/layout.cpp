#include "bench/layout.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <random>

namespace pmembb::bench {
namespace {

int64_t transfer_count(const Options& options) { return std::max<int64_t>(1, options.size / options.transfer); }

// Transfer i goes to slot `first + i * stride` of a file of `slots` transfers.
void place_transfers(const Options& options, int64_t first, int64_t stride, int64_t slots, Share& share) {
  share.end = slots * options.transfer;
  share.pieces.resize(transfer_count(options));
  for (Piece& piece : share.pieces) {
    piece = {first * options.transfer, options.transfer};
    first += stride;
  }
}

// Like IOR's -z: each slot belongs to a random rank, and each rank visits its slots in random order.
void place_randomly(const Options& options, int rank, Share& share) {
  std::vector<int64_t> slots(transfer_count(options) * options.ranks);
  std::iota(slots.begin(), slots.end(), 0);
  std::shuffle(slots.begin(), slots.end(), std::mt19937_64(options.seed));
  share.end = std::ssize(slots) * options.transfer;
  for (int64_t i = rank; i < std::ssize(slots); i += options.ranks) {
    share.pieces.push_back({slots[i] * options.transfer, options.transfer});
  }
}

// Nine arrays for each rank, 38 bytes a particle, behind a header that rank 0 writes last.
void place_particles(const Options& options, int rank, Share& share) {
  constexpr int64_t kHeaderSize = 24 << 20;
  constexpr int64_t kParticleSize = 38;
  const int64_t particles = std::max<int64_t>(1, options.size / kParticleSize);
  int64_t offset = kHeaderSize + rank * particles * kParticleSize;
  for (const int64_t width : {4, 4, 4, 4, 4, 4, 4, 8, 2}) {
    share.pieces.push_back({offset, particles * width});
    offset += particles * width;
  }
  if (rank == 0) share.pieces.push_back({0, kHeaderSize});
  share.end = kHeaderSize + options.ranks * particles * kParticleSize;
}

// Splits the fastest dimension first, so that even two ranks interleave their rows.
std::array<int, 3> process_grid(int ranks) {
  std::array<int, 3> grid{1, 1, 1};
  for (int factor = 2; ranks > 1; ++factor) {
    for (; ranks % factor == 0; ranks /= factor) *std::min_element(grid.rbegin(), grid.rend()) *= factor;
  }
  return grid;
}

void place_subarray(const Options& options, int rank, Share& share) {
  const int64_t rows = transfer_count(options);
  const int64_t rows_in_plane = std::min<int64_t>(rows, 128);
  const std::array<int, 3> grid = process_grid(options.ranks);
  Subarray array{};
  array.part = {static_cast<int>(rows / rows_in_plane), static_cast<int>(rows_in_plane),
                static_cast<int>(options.transfer)};
  for (int axis = 2; axis >= 0; rank /= grid[axis--]) {
    array.whole[axis] = array.part[axis] * grid[axis];
    array.start[axis] = array.part[axis] * (rank % grid[axis]);
  }
  if (options.api == Api::kHdf5 || options.api == Api::kPnetcdf) share.begin = kLibraryHeaderSize;
  for (int64_t z = array.start[0]; z < array.start[0] + array.part[0]; ++z) {
    for (int64_t y = array.start[1]; y < array.start[1] + array.part[1]; ++y) {
      share.pieces.push_back({share.begin + (z * array.whole[1] + y) * array.whole[2] + array.start[2], array.part[2]});
    }
  }
  share.end = share.begin + int64_t{array.whole[0]} * array.whole[1] * array.whole[2];
  share.subarray = array;
}

}  // namespace

Layout make_layout(const Options& options, int rank, int step) {
  Layout layout{rank, 0, {}};
  const Share common{.path = options.steps == 1 ? options.path : fmt::format("{}.step{}", options.path, step),
                     .id = static_cast<uint64_t>(step) << 32};
  const auto shared_file = [&]() -> Share& { return layout.shares.emplace_back(common); };
  const auto own_file = [&](int64_t number) -> Share& {
    Share& share = shared_file();
    share.path = fmt::format("{}.{}", common.path, number);
    share.id += number;
    share.exclusive = true;
    return share;
  };

  const int64_t count = transfer_count(options);
  switch (options.pattern) {
    case Pattern::kSegmented:
      place_transfers(options, rank * count, 1, count * options.ranks, shared_file());
      break;
    case Pattern::kStrided:
      place_transfers(options, rank, options.ranks, count * options.ranks, shared_file());
      break;
    case Pattern::kRandom:
      place_randomly(options, rank, shared_file());
      break;
    case Pattern::kFilePerProcess:
      place_transfers(options, 0, 1, count, own_file(rank));
      break;
    case Pattern::kSmallFiles:
      for (int64_t i = 0; i < count; ++i) {
        Share& share = own_file(rank * count + i);
        share.end = options.transfer;
        share.pieces = {{0, options.transfer}};
      }
      break;
    case Pattern::kHacc:
      place_particles(options, rank, shared_file());
      break;
    case Pattern::kSubarray:
      place_subarray(options, rank, shared_file());
      break;
  }
  for (const Share& share : layout.shares) {
    for (const Piece& piece : share.pieces) layout.bytes += piece.length;
  }
  return layout;
}

}  // namespace pmembb::bench
