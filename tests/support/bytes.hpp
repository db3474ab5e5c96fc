// File contents: making them, comparing them, and reaching the real file with POSIX, past MPI-IO.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <string>

namespace pmembb::test {

using Bytes = std::string;

// Bytes [start, start + size) of an endless sequence that is peculiar to the seed and has no zero in it.
Bytes noise(std::uint64_t seed, std::size_t size, std::size_t start = 0);

inline Bytes zeros(std::size_t size) { return Bytes(size, '\0'); }

// Writes into a file in memory, which grows as a real one does.
void overwrite(Bytes& file, std::size_t offset, const Bytes& data);

// The offset at which two contents first differ, or the shorter one ends.
std::size_t first_difference(const Bytes& one, const Bytes& other);

testing::AssertionResult same(const Bytes& actual, const Bytes& expected);

// An absolute file name that belongs to the running test.
std::string test_path(const std::string& suffix = "");

Bytes read_real_file(const std::string& path);

// Creates the file if need be, and never truncates it.
void write_real_file(const std::string& path, std::size_t offset, const Bytes& data);

// Have `job` check the real file once everything is drained. Rank 0's word counts.
void expect_after_job(const std::string& path, const Bytes& expected);
void expect_absent_after_job(const std::string& path);

}  // namespace pmembb::test
