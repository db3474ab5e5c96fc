#include "bench/content.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <string_view>

namespace pmembb::bench {
namespace {

constexpr int64_t kWordSize = sizeof(uint64_t);

uint64_t mix(uint64_t value) {
  value *= 0x9e3779b97f4a7c15;
  return value ^ (value >> 32);
}

void generate(const Share& share, uint64_t seed, Piece piece, std::byte* out) {
  uint64_t counter = mix(mix(seed + 1) + share.id) + piece.offset / kWordSize;
  const auto partial_word = [&](int64_t skip) {
    const uint64_t word = mix(counter++);
    const int64_t length = std::min(piece.length, kWordSize - skip);
    out = std::copy_n(reinterpret_cast<const std::byte*>(&word) + skip, length, out);
    piece.length -= length;
  };
  if (piece.offset % kWordSize != 0) partial_word(piece.offset % kWordSize);
  for (; piece.length >= kWordSize; piece.length -= kWordSize, out += kWordSize) {
    const uint64_t word = mix(counter++);
    std::memcpy(out, &word, kWordSize);
  }
  if (piece.length > 0) partial_word(0);
}

void verify_piece(const Share& share, uint64_t seed, Piece piece, const std::byte* data) {
  std::array<std::byte, 16384> expected;
  for (int64_t done = 0; done < piece.length; done += std::ssize(expected)) {
    const int64_t length = std::min(piece.length - done, std::ssize(expected));
    generate(share, seed, {piece.offset + done, length}, expected.data());
    if (std::memcmp(data + done, expected.data(), length) == 0) continue;
    const std::byte* wrong = std::mismatch(data + done, data + done + length, expected.begin()).first;
    throw std::runtime_error(fmt::format("{}: wrong byte at offset {}", share.path, piece.offset + (wrong - data)));
  }
}

uint64_t piece_imbalance(const Share& share, uint64_t seed, Piece piece, const std::byte* data) {
  std::vector<std::byte> expected(piece.length);
  generate(share, seed, piece, expected.data());
  const auto hash = [&](const std::byte* bytes) {
    return std::hash<std::string_view>()({reinterpret_cast<const char*>(bytes), expected.size()});
  };
  return hash(data) - hash(expected.data());
}

template <typename Byte, typename Visit>
void for_each_piece(const Layout& layout, Byte* data, Visit visit) {
  for (const Share& share : layout.shares) {
    for (const Piece& piece : share.pieces) {
      visit(share, piece, data);
      data += piece.length;
    }
  }
}

void verify_real_file(const Options& options, const Share& share) {
  const auto size = static_cast<int64_t>(std::filesystem::file_size(share.path));
  if (size != share.end) throw std::runtime_error(fmt::format("{}: {} bytes, not {}", share.path, size, share.end));
  const bool any_order = options.api == Api::kShared;
  std::vector<std::byte> block(any_order ? options.transfer : std::min<int64_t>(size, 1 << 20));
  std::ifstream file(share.path, std::ios::binary);
  file.seekg(share.begin);
  uint64_t imbalance = 0;
  for (int64_t offset = share.begin; offset < size; offset += std::ssize(block)) {
    const Piece piece{offset, std::min(size - offset, std::ssize(block))};
    if (!file.read(reinterpret_cast<char*>(block.data()), piece.length)) {
      throw std::runtime_error(fmt::format("{}: cannot read at offset {}", share.path, offset));
    }
    if (any_order) {
      imbalance += piece_imbalance(share, options.seed, piece, block.data());
    } else {
      verify_piece(share, options.seed, piece, block.data());
    }
  }
  if (imbalance != 0) throw std::runtime_error(share.path + ": wrong, lost or repeated records");
}

}  // namespace

void fill(const Layout& layout, uint64_t seed, std::byte* data) {
  for_each_piece(layout, data,
                 [&](const Share& share, Piece piece, std::byte* at) { generate(share, seed, piece, at); });
}

void verify(const Layout& layout, uint64_t seed, const std::byte* data) {
  for_each_piece(layout, data,
                 [&](const Share& share, Piece piece, const std::byte* at) { verify_piece(share, seed, piece, at); });
}

uint64_t imbalance_of(const Layout& layout, uint64_t seed, const std::byte* data) {
  uint64_t sum = 0;
  for_each_piece(layout, data, [&](const Share& share, Piece piece, const std::byte* at) {
    sum += piece_imbalance(share, seed, piece, at);
  });
  return sum;
}

int64_t verify_real_files(const Options& options) {
  int64_t bytes = 0;
  for (int step = 0; step < options.steps; ++step) {
    for (int rank = 0; rank < options.ranks; ++rank) {
      const Layout layout = make_layout(options, rank, step);
      for (const Share& share : layout.shares) {
        verify_real_file(options, share);
        bytes += share.end - share.begin;
      }
      if (!layout.shares.front().exclusive) break;
    }
  }
  return bytes;
}

}  // namespace pmembb::bench
