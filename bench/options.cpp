#include "bench/options.hpp"

#include <CLI/CLI.hpp>
#include <cstdlib>
#include <vector>

namespace pmembb::bench {
namespace {

constexpr const char* kExamples = R"(Examples:
  mpiexec -n 2 --mca io pmembb pmembb-bench FILE -p strided -t 47008 -s 256M --warm-ups 1 -r 5
  pmembb-bench FILE -p strided -t 47008 -s 256M --check 2
  mpiexec -n 2 pmembb-bench -i copy -t 47008 -s 256M --warm-ups 1 -r 5)";

const std::map<std::string, Pattern>& all_patterns() {
  static const std::map<std::string, Pattern> names{
      {"segmented", Pattern::kSegmented},    {"strided", Pattern::kStrided},
      {"random", Pattern::kRandom},          {"file-per-process", Pattern::kFilePerProcess},
      {"small-files", Pattern::kSmallFiles}, {"hacc", Pattern::kHacc},
      {"subarray", Pattern::kSubarray}};
  return names;
}

const std::map<std::string, Api>& all_apis() {
  static const std::map<std::string, Api> names{{"independent", Api::kIndependent},
                                                {"collective", Api::kCollective},
                                                {"nonblocking", Api::kNonblocking},
                                                {"shared", Api::kShared},
                                                {"ordered", Api::kOrdered},
                                                {"hdf5", Api::kHdf5},
                                                {"pnetcdf", Api::kPnetcdf},
                                                {"copy", Api::kCopy},
                                                {"get", Api::kGet},
                                                {"direct", Api::kDirect}};
  return names;
}

void require(bool condition, const std::string& message) {
  if (!condition) throw CLI::ValidationError(message);
}

void validate(const Options& options) {
  const auto api_is = [&](auto... apis) { return ((options.api == apis) || ...); };
  const auto pattern_is = [&](auto... patterns) { return ((options.pattern == patterns) || ...); };
  if (api_is(Api::kCopy, Api::kGet)) {
    require(options.write && options.steps == 1 && !options.check,
            "copy and get have no file: drop --no-write, --steps and --check");
  } else {
    require(options.idle || !options.path.empty(), "FILE is required");
  }
  require(options.write || options.read, "--no-write and --no-read leave nothing to do");
  require(!api_is(Api::kDirect) || !options.read, "direct only writes: add --no-read");
  require(!api_is(Api::kCopy) || options.neighbour == 0, "copy reads its own data: drop --neighbour");
  require(!api_is(Api::kShared, Api::kOrdered) || (pattern_is(Pattern::kStrided) && options.neighbour == 0),
          "the shared pointer needs --pattern strided, without --neighbour");
  require(!api_is(Api::kHdf5, Api::kPnetcdf) || pattern_is(Pattern::kSubarray),
          "hdf5 and pnetcdf need --pattern subarray");
  require(!api_is(Api::kCollective) || !pattern_is(Pattern::kHacc), "hacc is written independently");
  if (options.barrier_every > 0) {
    require(!api_is(Api::kHdf5, Api::kPnetcdf, Api::kCopy, Api::kGet), "--barrier-every needs an MPI-IO interface");
    require(!pattern_is(Pattern::kHacc), "in hacc rank 0 makes one more write than the others: drop --barrier-every");
  }
}

}  // namespace

Options parse_options(int argc, char** argv) {
  Options options;
  std::string pattern = "segmented";
  std::string api = "independent";
  std::vector<std::string> hints;
  const CLI::AsSizeValue bytes(false);

  CLI::App app("Times MPI-IO from open to close, and verifies every byte outside the timed region.");
  app.footer(kExamples);
  app.add_option("FILE", options.path, "The file to write and read; an old one is deleted first");
  app.add_option("-p,--pattern", pattern, "Who owns which bytes (default: segmented)")
      ->check(CLI::IsMember(all_patterns()));
  auto* api_option = app.add_option("-i,--interface", api,
                                    "The calls to use (default: independent, and collective for subarray). Without a "
                                    "file: copy is the medium's limit, and get is one MPI_Get for each read. "
                                    "direct is the limit of the disk that FILE is on")
                         ->check(CLI::IsMember(all_apis()));
  auto* transfer_option =
      app.add_option("-t,--transfer", options.transfer, "Bytes in a call or small file (1M), or subarray row (512)")
          ->transform(bytes)
          ->check(CLI::Range(1, 1 << 30));
  app.add_option("-s,--size", options.size, "Bytes for each rank, rounded to whole transfers (64M)")
      ->transform(bytes)
      ->check(CLI::PositiveNumber);
  app.add_option("--seed", options.seed, "Varies the data");
  app.add_option("--hint", hints, "An MPI_Info hint, KEY=VALUE; may be repeated")->allow_extra_args(false);
  auto* no_write = app.add_flag("!--no-write", options.write, "Read what an earlier launch wrote");
  app.add_flag("!--no-read", options.read, "Only write");
  app.add_flag("--sync", options.sync, "Call MPI_File_sync before closing a written file");
  app.add_flag("--await-whole", options.await_whole,
               "After each close, stay outside MPI until the real file is whole, and time that too")
      ->excludes(no_write);
  app.add_option("--barrier-every", options.barrier_every, "Call MPI_Barrier each time after this many write calls")
      ->check(CLI::PositiveNumber)
      ->excludes(no_write);
  app.add_flag("--cold", options.cold, "Drop the file from the node's page cache before reading it");
  app.add_flag("--remove", options.remove, "Delete the file at the end");
  app.add_option("--neighbour", options.neighbour, "Read the data of the rank this many places on")
      ->check(CLI::NonNegativeNumber);
  app.add_option("--steps", options.steps, "Checkpoints in a repetition, each to a file of its own")
      ->check(CLI::PositiveNumber);
  app.add_option("--compute", options.compute_seconds, "Seconds of CPU time to spend before each checkpoint")
      ->check(CLI::NonNegativeNumber);
  app.add_option("--fit", options.fit_seconds, "Lower --size until a phase takes about this many seconds")
      ->check(CLI::PositiveNumber)
      ->excludes(no_write);
  app.add_option("--warm-ups", options.warm_ups, "Untimed repetitions (0)")->check(CLI::NonNegativeNumber);
  app.add_option("-r,--repetitions", options.repetitions, "Timed repetitions (1)")->check(CLI::PositiveNumber);
  auto* check = app.add_option("--check", options.ranks, "Without MPI: verify the real file that this many ranks wrote")
                    ->check(CLI::PositiveNumber);
  app.add_flag("--idle", options.idle, "Do no I/O: time MPI_Init, ping-pong, barrier and allreduce")->excludes(check);
  app.add_flag("--json", options.json, "Report as one line of JSON");

  try {
    app.parse(argc, argv);
    options.check = !check->empty();
    options.pattern = all_patterns().at(pattern);
    options.api = all_apis().at(api);
    if (options.pattern == Pattern::kSubarray) {
      if (api_option->empty()) options.api = Api::kCollective;
      if (transfer_option->empty()) options.transfer = 512;
    }
    for (const std::string& hint : hints) {
      const size_t equals = hint.find('=');
      require(equals != std::string::npos, "--hint " + hint + " is not KEY=VALUE");
      options.hints[hint.substr(0, equals)] = hint.substr(equals + 1);
    }
    validate(options);
  } catch (const CLI::ParseError& error) {
    std::exit(app.exit(error));
  }
  return options;
}

}  // namespace pmembb::bench
