// Also holds main(), which runs GoogleTest on every rank.
#include "tests/support/world.hpp"

#include <absl/flags/flag.h>
#include <absl/flags/parse.h>
#include <fmt/format.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <csignal>
#include <string>

ABSL_FLAG(bool, threads, false, "Ask for MPI_THREAD_MULTIPLE");

namespace pmembb::test {

int my_rank(MPI_Comm comm) {
  int rank = 0;
  MPI_Comm_rank(comm, &rank);
  return rank;
}

int rank_count(MPI_Comm comm) {
  int ranks = 0;
  MPI_Comm_size(comm, &ranks);
  return ranks;
}

void barrier() { MPI_Barrier(MPI_COMM_WORLD); }

void renew_patience() { alarm(120); }

void on_rank(int rank, const std::function<void()>& action) {
  barrier();
  if (my_rank() == rank) action();
  barrier();
}

void in_rank_order(const std::function<void()>& action) {
  for (int rank = 0; rank < rank_count(); ++rank) on_rank(rank, action);
}

int sum_over_ranks(int value) {
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  return value;
}

int class_of(int code) {
  int error_class = MPI_ERR_UNKNOWN;
  MPI_Error_class(code, &error_class);
  return error_class;
}

void ok(int code, std::source_location where) {
  if (code == MPI_SUCCESS) return;
  char text[MPI_MAX_ERROR_STRING] = {};
  int length = 0;
  MPI_Error_string(code, text, &length);
  ADD_FAILURE_AT(where.file_name(), where.line()) << text;
}

int count_in(const MPI_Status& status, MPI_Datatype type) {
  int count = -1;
  MPI_Get_count(&status, type, &count);
  return count;
}

namespace {

std::string last_words;

// Prints failures with their rank, keeps the ranks in the same test, and names the test in which a job hangs.
class RankListener : public testing::EmptyTestEventListener {
 public:
  void OnTestStart(const testing::TestInfo& test) override {
    place_ = fmt::format("{}.{} on rank {}", test.test_suite_name(), test.name(), my_rank());
    last_words = place_ + " did not finish\n";
    std::signal(SIGALRM, [](int) { _exit(write(STDERR_FILENO, last_words.data(), last_words.size()) < 0 ? 2 : 1); });
    renew_patience();
  }

  void OnTestPartResult(const testing::TestPartResult& result) override {
    if (!result.failed()) return;
    fmt::print(stderr, "FAILED {}, {}:{}: {}\n", place_, result.file_name() != nullptr ? result.file_name() : "",
               result.line_number(), result.message());
  }

  void OnTestEnd(const testing::TestInfo& /*test*/) override { barrier(); }

 private:
  std::string place_;
};

}  // namespace
}  // namespace pmembb::test

int main(int argc, char** argv) {
  GTEST_FLAG_SET(brief, true);
  testing::InitGoogleTest(&argc, argv);
  absl::ParseCommandLine(argc, argv);
  const int wanted = absl::GetFlag(FLAGS_threads) ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
  int granted = 0;
  MPI_Init_thread(&argc, &argv, wanted, &granted);
  if (granted < wanted) MPI_Abort(MPI_COMM_WORLD, 1);

  auto& listeners = testing::UnitTest::GetInstance()->listeners();
  if (pmembb::test::my_rank() != 0) delete listeners.Release(listeners.default_result_printer());
  listeners.Append(new pmembb::test::RankListener);
  const int status = RUN_ALL_TESTS();
  MPI_Finalize();
  return status;
}
