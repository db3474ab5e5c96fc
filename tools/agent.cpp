// pmembb-agent JOB PATH: finishes a job's bursts on one node when its ranks cannot. A rank starts it, with every signal
// blocked. It ends when the job has, and as the pool's last user it then removes an empty default pool.

#include <sys/resource.h>

#include <filesystem>

#include "base/error.hpp"
#include "fcoll/agent.hpp"
#include "fcoll/agent_link.hpp"

namespace pmembb {
namespace {

// Lets go of what a rank has left open to its children, and makes room for the ranks' files.
void leave_the_rank_behind() {
  std::vector<int> inherited;
  for (const auto& item : std::filesystem::directory_iterator("/proc/self/fd")) {
    inherited.push_back(std::stoi(item.path().filename()));
  }
  for (const int number : inherited) {
    if (number > AgentLink::kListener) close(number);
  }
  std::filesystem::current_path("/");
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

}  // namespace
}  // namespace pmembb

int main(int argc, char** argv) {
  using namespace pmembb;
  if (argc != 3) {
    std::fputs("pmembb-agent is started by the ranks of a job, and not by hand\n", stderr);
    return EXIT_FAILURE;
  }
  const auto failure = failure_of([&] {
    leave_the_rank_behind();
    run_agent(std::stoull(argv[1], nullptr, 16), argv[2]);
  });
  // A job that ends cleanly takes its default pool with it.
  if (!failure || failure->cause() == Cause::kNoSuchFile) return EXIT_SUCCESS;
  warn(fmt::format("the agent has given up: {}", failure->what()));
  return EXIT_FAILURE;
}
