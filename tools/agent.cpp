// pmembb-agent: does for a job on one node what must not wait for a rank. A rank starts it, with every signal blocked.
// It ends when the job has, and as the pool's last user it then removes an empty default pool.

#include <sys/resource.h>
#include <sys/stat.h>

#include <filesystem>

#include "base/error.hpp"
#include "base/guard_host.hpp"
#include "fcoll/agent.hpp"

namespace pmembb {
namespace {

// Lets go of what a rank has left open to its children, and makes room for the ranks' files.
void leave_the_rank_behind() {
  std::vector<int> inherited;
  for (const auto& item : std::filesystem::directory_iterator("/proc/self/fd")) {
    inherited.push_back(std::stoi(item.path().filename()));
  }
  for (const int number : inherited) {
    if (number > AgentLink::kChannelListener) close(number);
  }
  std::filesystem::current_path("/");
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  // Whatever the job's MPI does with libfabric, the agent needs its verbs alone, and no hooks in its own memory calls.
  setenv("FI_PROVIDER", "verbs", 1);
  setenv("FI_MR_CACHE_MONITOR", "disabled", 1);
}

}  // namespace
}  // namespace pmembb

int main() {
  using namespace pmembb;
  exempt_process_from_guard();
  if (struct stat status{}; fstat(AgentLink::kListener, &status) != 0 || !S_ISSOCK(status.st_mode)) {
    std::fputs("pmembb-agent is started by the ranks of a job, and not by hand\n", stderr);
    return EXIT_FAILURE;
  }
  const auto failure = failure_of([&] {
    leave_the_rank_behind();
    run_agent(RankLinks::read_setup(), Descriptor(AgentLink::kChannelListener));
  });
  // A job that ends cleanly takes its default pool with it.
  if (!failure || failure->cause() == Cause::kNoSuchFile) return EXIT_SUCCESS;
  warn(fmt::format("the agent has given up: {}", failure->what()));
  return EXIT_FAILURE;
}
