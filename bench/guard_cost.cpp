// Measures what the POSIX guard adds to opening files that pmembb does not hold.
//   pmembb exec pmembb-guard-cost FOLDER
// Rounds through the guard alternate with rounds through the C library's own function, in one process.

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <vector>

namespace {

constexpr int kFiles = 200;
constexpr int kRounds = 51;

using Open = int (*)(const char*, int, ...);

// For each file.
double microseconds(Open open, const std::vector<std::string>& paths, size_t bytes) {
  std::vector<char> buffer(bytes);
  const auto start = std::chrono::steady_clock::now();
  for (const std::string& path : paths) {
    const int file = open(path.c_str(), O_RDONLY);
    if (file < 0 || (bytes != 0 && read(file, buffer.data(), bytes) < 0))
      throw std::runtime_error("cannot read " + path);
    close(file);
  }
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / kFiles;
}

void measure(const std::filesystem::path& folder, Open plain, size_t bytes) {
  std::vector<std::string> paths;
  for (int i = 0; i < kFiles; ++i)
    std::ofstream(paths.emplace_back(folder / std::to_string(i))) << std::string(bytes, 'x');
  std::array<std::vector<double>, 2> times;
  for (int round = 0; round < 2 * kRounds; ++round)
    times.at(round % 2).push_back(microseconds(round % 2 == 0 ? plain : open, paths, bytes));
  for (std::vector<double>& some : times) std::ranges::sort(some);
  const double without = times[0][kRounds / 2];
  const double with = times[1][kRounds / 2];
  fmt::print("open, read {} bytes, close: {:.2f} us, {:.2f} us under the guard, {:+.0f}%\n", bytes, without, with,
             100 * (with / without - 1));
}

}  // namespace

int main(int argc, char** argv) try {
  const auto plain = reinterpret_cast<Open>(dlsym(dlopen("libc.so.6", RTLD_LAZY), "open"));
  if (argc != 2 || plain == open) throw std::runtime_error("usage: pmembb exec pmembb-guard-cost FOLDER");
  const auto folder = std::filesystem::path(argv[1]) / fmt::format("guard-cost-{}", getpid());
  std::filesystem::create_directory(folder);
  for (const size_t bytes : {0, 4 << 10, 256 << 10}) measure(folder, plain, bytes);
  std::filesystem::remove_all(folder);
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return EXIT_FAILURE;
}
