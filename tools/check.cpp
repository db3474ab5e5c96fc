// pmembb check: tells from the marks alone whether real files are whole.

#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <thread>

#include "tools/commands.hpp"
#include "tools/guarded_files.hpp"

namespace pmembb {
namespace {

// The exit status is the greatest of the files'.
enum Wholeness { kIsWhole, kIsIncomplete, kCannotTell };

// Short drains are noticed at once, and long ones cost the metadata server one look a second.
constexpr std::chrono::milliseconds kFirstPause{10};
constexpr std::chrono::milliseconds kLongestPause{1000};

Wholeness check_file(const std::string& path, bool wait) {
  for (auto pause = kFirstPause;; pause = std::min(pause * 3 / 2, kLongestPause)) {
    // Opened each time, since the name may come to lead to another file.
    const auto real = RealFile::open(path, O_RDONLY, 0, RealFile::Writers::kSeveralNodes);
    const Marks marks = Marks::fresh(*real);
    if (marks.copied()) {
      fmt::print("{}: incomplete, and a copy that no drain will complete\n", quote(path));
      return kIsIncomplete;
    }
    if (marks.empty()) {
      real->revalidate();  // The next step must not read what this node has cached from before the drain.
      fmt::print("{}: whole\n", quote(path));
      return kIsWhole;
    }
    if (pause == kFirstPause) {
      std::vector<std::string> places = locations_in(marks);
      for (std::string& place : places) place = quote(place);
      fmt::print("{}: {} {}\n", quote(path), wait ? "waiting for the logs at" : "incomplete, with logs at",
                 fmt::join(places, ", "));
      fflush(stdout);
    }
    if (!wait) return kIsIncomplete;
    std::this_thread::sleep_for(pause);
  }
}

}  // namespace

int check_command(int argc, char** argv) {
  CLI::App app("Says whether real files are whole. It works on any node, and needs no pool.", "pmembb check");
  app.footer(
      "Example:\n  pmembb check --wait checkpoint.h5 && ./analyse checkpoint.h5\n\n"
      "The exit status is 0 if all are whole, 1 if one is not, and 2 on an error.");
  bool wait = false;
  std::vector<std::string> files;
  app.add_flag("--wait", wait, "Wait until a job or 'pmembb drain' has drained them");
  app.add_option("FILE", files)->required();
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? EXIT_SUCCESS : kCannotTell;
  }
  Wholeness worst = kIsWhole;
  for (const std::string& path : files) {
    Wholeness wholeness = kCannotTell;
    if (const auto failure = failure_of([&] { wholeness = check_file(path, wait); })) warn(failure->what());
    worst = std::max(worst, wholeness);
    fflush(stdout);
  }
  return worst;
}

}  // namespace pmembb
