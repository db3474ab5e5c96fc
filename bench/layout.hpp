#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "bench/options.hpp"

namespace pmembb::bench {

// HDF5 and PnetCDF are told to keep their own header within this many bytes, so that POSIX can find the data.
constexpr int64_t kLibraryHeaderSize = 4096;

struct Piece {
  int64_t offset;
  int64_t length;
};

// One rank's block of a 3-D array of bytes, in C order.
struct Subarray {
  std::array<int, 3> whole;
  std::array<int, 3> part;
  std::array<int, 3> start;
};

// What one rank moves to or from a file. All ranks' pieces together tile [begin, end), and the file ends there.
struct Share {
  std::string path;
  uint64_t id;  // differs between the files of a run
  bool exclusive;
  int64_t begin;
  int64_t end;
  std::vector<Piece> pieces;
  std::optional<Subarray> subarray;  // if set, the pieces are its rows, and one call moves them all
};

// One rank's part of one checkpoint. In memory its pieces lie end to end, in order.
struct Layout {
  int rank;
  int64_t bytes;
  std::vector<Share> shares;
};

Layout make_layout(const Options& options, int rank, int step);

}  // namespace pmembb::bench
