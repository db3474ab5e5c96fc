#include "fcoll/open_file.hpp"

#include <sys/resource.h>
#include <sys/stat.h>

#include "base/host.hpp"
#include "fcoll/drain.hpp"

namespace pmembb {
namespace {

// Each closed file with pending data keeps a descriptor. The program must not run out of them on that account.
void limit_descriptors(Job& job) {
  if (!job.pool().knows_of_deferred_logs() || job.files().size() <= resource_limit(RLIMIT_NOFILE) / 4) return;
  for (const auto& file : job.files().files()) {
    if (file->has_handles() || failure_of([&] { drain(job, job.self(), *file, Thoroughness::kOwn); })) continue;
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
  const std::vector<Mark> marks = real ? Marks(*real).holders() : std::vector<Mark>();
  if (unlink(path.c_str()) != 0) throw Error::system("cannot delete", path);
  if (!real || (marks.empty() && !FileLog::find(job.pool(), real->id(), LogKind::kBurst))) return;

  const std::shared_ptr<BufferedFile> file = job.files().add(real);
  std::vector<HolderId> holder_ids;
  for (const Mark& mark : marks) {
    const auto node = job.cluster().directory().node_with(mark.pool);
    if (node) holder_ids.push_back({*node, mark.slot, mark.token});
    if (!node) Marks::remove(*real, mark);
  }
  job.background().cancel(*file);
  // The file has gone whatever comes of this. A log that stays goes at the end of its job.
  failure_of([&] { job.holders().call(job.self(), *file, holder_ids, {HolderStep::kDiscard}); });
  job.files().review(file);
}

}  // namespace pmembb
