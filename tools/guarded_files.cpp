#include "tools/guarded_files.hpp"

#include "fcoll/dead_bursts.hpp"
#include "fcoll/drain.hpp"
#include "fcoll/open_file.hpp"
#include "fcoll/takeover.hpp"
#include "tools/guard/path.hpp"
#include "tools/local_jobs.hpp"

namespace pmembb {
namespace {

std::shared_ptr<RealFile> open_again(int file) {
  return RealFile::open_to_drain(guard::link_to(file).c_str(), RealFile::Writers::kSeveralNodes);
}

void drain_through(Job& job, const std::shared_ptr<RealFile>& real) {
  const auto of_file = [&](const FileLog& log) { return real->is(log.id()); };
  DeadBursts(job.pool(), job.files(), DeadBursts::Role::kUser, of_file).finish_and_tell();
  const auto file = job.files().add(real);
  take_over(job, job.self(), *file, Purpose::kProgram);
  drain(job, job.self(), *file, Thoroughness::kWhole);
}

// Drops the records that a job can reach. Returns whether those were all, and logs remain for handles that are open.
bool drop_through(Job& job, const std::shared_ptr<RealFile>& real) {
  const auto file = job.files().add(real);
  Marks marks = Marks::fresh(*real);
  const Census census = job.holders().checked_census(job.self(), *real, marks);
  if (census.all.empty()) return false;
  job.holders().dismiss(job.self(), *file, census, census.all, {HolderStep::kDiscard});
  const auto stays = [](const HolderAnswer& answer) { return answer.head.report.in_use; };
  if (std::ranges::none_of(job.holders().call(job.self(), *file, census.all, {HolderStep::kDescribe}), stays))
    return false;
  drain_jointly(job, job.self(), *file, {.end = 0, .then = [&] { real->truncate(0); }});
  return census.whole();
}

}  // namespace

void make_whole(int file, const std::string& path) {
  const std::shared_ptr<RealFile> real = open_again(file);
  const Marks marks = Marks::fresh(*real);
  if (marks.copied()) throw incomplete_copy(*real);
  if (!marks.empty()) {
    failure_of([&] { real->make_writable(true); });  // The drain says why it cannot write.
    std::optional<Error> failure = out_of_reach(*real, locations_in(marks));
    for_each_local_job(path, marks, [&, first = true](Job& job) mutable {
      const auto own = failure_of([&] { drain_through(job, real); });
      // That another job cannot reach the logs at all is no news.
      if (std::exchange(first, false) || !own || own->cause() != Cause::kIncomplete) failure = own;
      return !failure;
    });
    // The job that had the logs may have finished the drain, and ended.
    if (failure && (failure->cause() != Cause::kUnreachable || !Marks::fresh(*real).empty())) throw Error(*failure);
    const bool may_change = (fcntl(file, F_GETFL) & (O_ACCMODE | O_PATH)) != O_RDONLY;
    if (may_change && !Marks::fresh(*real).empty()) Marks::renew_note(*real, Marks::Activity::kOfPosix);
  }
  real->revalidate();
}

void replace(int file, const std::string& path) {
  const std::shared_ptr<RealFile> real = open_again(file);
  real->make_writable(true);
  bool logs_remain = false;
  if (const Marks marks = Marks::fresh(*real); !marks.empty()) {
    for_each_local_job(path, marks, [&](Job& job) {
      failure_of([&] { logs_remain = drop_through(job, real); });  // Such logs lose their marks instead.
      return logs_remain;
    });
  }
  if (logs_remain) return Marks::renew_note(*real, Marks::Activity::kOfPosix);
  Marks::fresh(*real).remove_all();
  real->truncate(0);  // A drain may have written since the program's own truncation.
}

std::vector<std::string> locations_in(const Marks& marks) {
  std::vector<std::string> locations;
  for (const LogAddress& log : marks.logs()) locations.push_back(marks.location(log));
  for (const CharterMark& charter : marks.charters()) locations.push_back(marks.location(charter));
  return locations;
}

}  // namespace pmembb
