#include "fcoll/open_file.hpp"

#include <sys/resource.h>
#include <sys/stat.h>

#include "base/host.hpp"
#include "fcoll/drain.hpp"
#include "fcoll/outside_change.hpp"

namespace pmembb {
namespace {

// Each closed file with pending data keeps a descriptor. The program must not run out of them on that account.
void limit_descriptors(Job& job) {
  if (!job.pool().knows_of_deferred_logs() || job.files().size() <= resource_limit(RLIMIT_NOFILE) / 4) return;
  for (const auto& file : job.files().files()) {
    const auto finish = [&] {
      respect_posix_changes(job.holders(), job.self(), *file);
      drain(job, job.self(), *file, Thoroughness::kOwn);
    };
    const bool is_another_jobs = file->log() && !file->log_of_this_job();
    if (file->has_handles() || is_another_jobs || failure_of(finish)) continue;
    job.files().review(file);
    return;
  }
}

}  // namespace

OpenFile::OpenFile(Job& job, std::shared_ptr<RealFile> real) : job_(job), file_(job.files().add(std::move(real))) {
  file_->count_handles(1);
  job.files().review_some();
}

OpenFile::~OpenFile() {
  // Whatever fails here is tried again, and reported, at the end of the job.
  failure_of([&] {
    let_go();
    job_.bursts().end(*file_);
    job_.files().review(std::exchange(file_, nullptr));
    limit_descriptors(job_);
  });
}

void OpenFile::let_go() {
  if (std::exchange(held_, false)) file_->count_handles(-1);
}

void remove_file(Job& job, const std::string& path) {
  struct stat status{};
  std::shared_ptr<RealFile> real;
  // Without access to the file there is none to its logs either.
  if (lstat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink == 1) {
    failure_of([&] { real = RealFile::open_to_drain(path, job.files().writers()); });
  }
  std::optional<Marks> marks;
  if (real) marks.emplace(*real);
  if (real) failure_of([&] { drop_cached(job.pool(), cache_key_of_file(real->id())); });
  // On NFS, a file that is still open here would only be renamed.
  if (marks && marks->empty() && !FileLog::find(job.pool(), real->id(), LogKind::kBurst)) real.reset();
  if (unlink(path.c_str()) != 0) throw Error::system("cannot delete", path);
  if (!real || !marks) return;

  const std::shared_ptr<BufferedFile> file = job.files().add(real);
  for (const LogAddress& mark : marks->logs()) {
    if (!job.cluster().directory().node_with(mark.pool)) Marks::remove(*real, mark);
  }
  job.background().cancel(*file);
  // The file has gone whatever comes of this. A log that stays goes at the end of its job.
  failure_of([&] {
    const Census census = job.holders().checked_census(job.self(), *real, *marks);
    job.holders().dismiss(job.self(), *file, census, census.all, {HolderStep::kDiscard});
    if (marks->charters().empty()) return;
    // The members of a running job leave together, once none of them has the file open.
    const auto stays = [](const HolderAnswer& answer) { return answer.head.report.member; };
    if (std::ranges::any_of(job.holders().call(job.self(), *file, census.all, {HolderStep::kDescribe}), stays))
      return finish_interrupted_drain(job.holders(), job.self(), *file);
    for (const CharterMark& charter : marks->charters()) Marks::remove_charter(*real, charter.lineage);
  });
  job.files().review(file);
}

}  // namespace pmembb
