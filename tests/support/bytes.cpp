#include "tests/support/bytes.hpp"

#include <absl/strings/escaping.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "tests/support/world.hpp"

namespace pmembb::test {

Bytes noise(std::uint64_t seed, std::size_t size, std::size_t start) {
  Bytes data = zeros(size);
  for (std::size_t i = 0; i < size; ++i) {
    const std::uint64_t mixed = (start + i + (seed << 40) + 1) * 0x9e3779b97f4a7c15;
    data[i] = static_cast<char>(std::max<std::uint64_t>(1, (mixed ^ mixed >> 31) * 0xbf58476d1ce4e5b9 >> 56));
  }
  return data;
}

void overwrite(Bytes& file, std::size_t offset, const Bytes& data) {
  if (data.empty()) return;
  file.resize(std::max(file.size(), offset + data.size()));
  file.replace(offset, data.size(), data);
}

std::size_t first_difference(const Bytes& one, const Bytes& other) {
  return std::ranges::mismatch(one, other).in1 - one.begin();
}

testing::AssertionResult same(const Bytes& actual, const Bytes& expected) {
  if (actual == expected) return testing::AssertionSuccess();
  const std::size_t at = first_difference(actual, expected);
  return testing::AssertionFailure() << actual.size() << " bytes differ from the expected " << expected.size()
                                     << " at byte " << at << ": [" << absl::BytesToHexString(actual.substr(at, 8))
                                     << "] instead of [" << absl::BytesToHexString(expected.substr(at, 8)) << "]";
}

std::string test_path(const std::string& suffix) {
  const auto* test = testing::UnitTest::GetInstance()->current_test_info();
  std::string name = std::string(test->test_suite_name()) + "." + test->name() + suffix;
  std::ranges::replace(name, '/', '.');
  return std::filesystem::current_path() / name;
}

Bytes read_real_file(const std::string& path) {
  // GlusterFS serves a file from this node's cache for a second, even across an open, unless its folder is listed.
  const std::filesystem::directory_iterator listing(std::filesystem::absolute(path).parent_path());
  std::ignore = std::distance(listing, {});
  const std::ifstream file(path, std::ios::binary);
  EXPECT_TRUE(file.is_open()) << path << ": " << std::strerror(errno);
  std::ostringstream content;
  content << file.rdbuf();
  return std::move(content).str();
}

void write_real_file(const std::string& path, std::size_t offset, const Bytes& data) {
  const int fd = open(path.c_str(), O_WRONLY | O_CREAT, 0644);
  EXPECT_EQ(pwrite(fd, data.data(), data.size(), offset), std::ssize(data)) << path << ": " << std::strerror(errno);
  EXPECT_EQ(close(fd), 0);
}

void expect_after_job(const std::string& path, const Bytes& expected) {
  if (my_rank() != 0) return;
  std::filesystem::remove(path + ".expected");
  write_real_file(path + ".expected", 0, expected);
}

void expect_absent_after_job(const std::string& path) {
  if (my_rank() == 0) write_real_file(path + ".absent", 0, "");
}

}  // namespace pmembb::test
