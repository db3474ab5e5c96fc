// pmembb-bench: a plain MPI-IO program. It links nothing of pmembb, so `--mca io` alone decides what is measured.

#include <fmt/format.h>

#include <chrono>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "bench/checkpoints.hpp"
#include "bench/content.hpp"
#include "bench/timing.hpp"

namespace pmembb::bench {
namespace {

using Json = nlohmann::ordered_json;

Json checkpoints(const Options& options, int rank) {
  const CheckpointTimes times = time_checkpoints(options, rank);
  const double gib = static_cast<double>(times.bytes) / (1 << 30);
  Json report{{"ranks", options.ranks}, {"transfer", options.transfer}, {"size", times.size}, {"bytes", times.bytes}};
  const auto add_phase = [&](const char* name, const std::vector<double>& seconds) {
    if (seconds.empty()) return;
    report[name] = {{"best_gib_per_second", gib / std::ranges::min(seconds)},
                    {"median_gib_per_second", gib / median(seconds)},
                    {"seconds", seconds}};
  };
  add_phase("write", times.write_seconds);
  add_phase("whole", times.whole_seconds);
  add_phase("read", times.read_seconds);
  if (!times.loop_seconds.empty()) report["loop_seconds"] = median(times.loop_seconds);
  return report;
}

template <typename Call>
double microseconds_each(const Options& options, Call call) {
  constexpr int kCalls = 2000;
  std::vector<double> samples;
  for (int i = -options.warm_ups; i < options.repetitions; ++i) {
    const double seconds = time_together([&] {
      for (int done = 0; done < kCalls; ++done) call();
    });
    if (i >= 0) samples.push_back(seconds * 1e6 / kCalls);
  }
  return median(samples);
}

// What a job that does no I/O may notice.
Json idle(const Options& options, int rank) {
  const int partner = (rank ^ 1) < options.ranks ? rank ^ 1 : MPI_PROC_NULL;
  double value = 0;
  const auto ping_pong = [&] {
    if (rank % 2 == 0) MPI_Send(&value, 1, MPI_DOUBLE, partner, 0, MPI_COMM_WORLD);
    MPI_Recv(&value, 1, MPI_DOUBLE, partner, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank % 2 == 1) MPI_Send(&value, 1, MPI_DOUBLE, partner, 0, MPI_COMM_WORLD);
  };
  const auto barrier = [] { MPI_Barrier(MPI_COMM_WORLD); };
  const auto allreduce = [&] { MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD); };
  return {{"ping_pong_microseconds", microseconds_each(options, ping_pong)},
          {"barrier_microseconds", microseconds_each(options, barrier)},
          {"allreduce_microseconds", microseconds_each(options, allreduce)}};
}

void print(const Options& options, const Json& report) {
  if (options.json) {
    fmt::print("{}\n", report.dump());
    return;
  }
  for (const auto& [name, value] : report.items()) {
    if (value.is_object()) {
      fmt::print("{:<8} {:.4g} GiB/s median, {:.4g} best\n", name, value["median_gib_per_second"].get<double>(),
                 value["best_gib_per_second"].get<double>());
    } else {
      fmt::print("{:<8} {}\n", name, value.dump());
    }
  }
}

template <typename Work>
double time_alone(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void run(Options options) {
  if (options.check) {
    print(options, {{"verified_bytes", verify_real_files(options)}});
    return;
  }
  const double init_seconds = time_alone([] { MPI_Init(nullptr, nullptr); });
  MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &options.ranks);
  Json report = options.idle ? idle(options, rank) : checkpoints(options, rank);
  report["init_seconds"] = init_seconds;
  report["finalize_seconds"] = time_alone(MPI_Finalize);
  if (rank == 0) print(options, report);
}

}  // namespace
}  // namespace pmembb::bench

int main(int argc, char** argv) {
  try {
    pmembb::bench::run(pmembb::bench::parse_options(argc, argv));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "pmembb-bench: %s\n", error.what());
    std::_Exit(EXIT_FAILURE);  // mpiexec ends the other ranks; exit handlers could wait for them
  }
}
