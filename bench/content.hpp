#pragma once

#include <cstddef>
#include <cstdint>

#include "bench/layout.hpp"

namespace pmembb::bench {

// The data. Each byte is a function of the seed, the file and its offset, so anyone can verify any part of it.
// A difference is thrown as std::runtime_error, with the file and the offset.

void fill(const Layout& layout, uint64_t seed, std::byte* data);

void verify(const Layout& layout, uint64_t seed, const std::byte* data);

// For pieces that arrive in any order. Summed over all ranks, this is zero if they hold each piece exactly once.
uint64_t imbalance_of(const Layout& layout, uint64_t seed, const std::byte* data);

// Reads a run's files with POSIX and verifies their sizes and contents. Returns the bytes verified.
int64_t verify_real_files(const Options& options);

}  // namespace pmembb::bench
