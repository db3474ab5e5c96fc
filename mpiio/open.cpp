#include "mpiio/open.hpp"

#include <sys/stat.h>

#include <bit>

#include "base/rules.hpp"
#include "fcoll/dead_bursts.hpp"
#include "fcoll/takeover.hpp"
#include "logstore/drain/burst_drain.hpp"
#include "logstore/file/striping.hpp"

namespace pmembb {
namespace {

void check_access_mode(int mode) {
  const auto has = [&](int bits) { return (mode & bits) != 0; };
  const unsigned direction = mode & (MPI_MODE_RDONLY | MPI_MODE_WRONLY | MPI_MODE_RDWR);
  if (std::popcount(direction) != 1 || (has(MPI_MODE_RDONLY) && has(MPI_MODE_CREATE | MPI_MODE_EXCL)) ||
      (has(MPI_MODE_RDWR) && has(MPI_MODE_SEQUENTIAL))) {
    throw Error(Cause::kBadAccessMode, "the access mode {} is contradictory or incomplete", mode);
  }
}

bool is_special(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
}

// A killed job's agent may still be at work on the file, or may have died too.
void finish_dead_bursts(Job& job, const RealFile& file) {
  const auto of_file = [&](const FileLog& log) { return file.is(log.id()); };
  DeadBursts(job.pool(), job.files(), DeadBursts::Role::kUser, of_file).finish_and_tell();
}

void make_whole_for_stock(Job* job, const std::string& path) {
  std::shared_ptr<RealFile> real;
  if (is_special(path)) return;
  const auto writers = job != nullptr ? job->files().writers() : RealFile::Writers::kThisNode;
  if (const auto failure = failure_of([&] { real = RealFile::open_to_drain(path, writers); })) {
    // What keeps the stock component from opening the file too is for it to report.
    using enum Cause;
    if (const Cause cause = failure->cause(); cause == kNoSuchFile || cause == kBadFile || cause == kAccess) return;
    throw Error(*failure);
  }
  if (job != nullptr) finish_dead_bursts(*job, *real);
  if (job != nullptr && FileLog::find(job->pool(), real->id(), LogKind::kBurst))
    drain_all_bursts(*OpenFile(*job, real));
  const Marks marks(*real);
  if (marks.copied()) throw incomplete_copy(*real);
  if (marks.empty()) return;
  if (job == nullptr) Census::of_no_nodes(marks).require_whole(*real, marks);
  const OpenFile file(*job, real);
  take_over(*job, job->self(), *file, Purpose::kProgram);
  file->note_opened_by_program();
  drain(*job, job->self(), *file, Thoroughness::kWhole);
}

// The stock component knows nothing of logs, so the real file must be whole first.
void prepare_for_stock(Job* job, const Communicator& comm, const std::string& path) {
  comm.share_failure(failure_of([&] {
    if (comm.rank() == 0) make_whole_for_stock(job, path);
  }));
}

// The same, but false for an incomplete file that the program may replace. Only a handle of ours can see that it has.
bool prepare_unless_replaced(Job& job, const Group& group, const std::string& path, int mode) {
  const auto failure = group.is_root() ? failure_of([&] { make_whole_for_stock(&job, path); }) : std::nullopt;
  const bool keeps = failure && failure->cause() == Cause::kIncomplete && may_replace(mode);
  return group.meet({.sum = keeps}, keeps ? std::nullopt : failure).sum == 0;
}

// What all ranks that open a file must see alike.
struct OpenTerms {
  Hints hints;
  bool special;  // The file is a device or a pipe.
};

// Ranks may have different names for the file, and nodes different rules. So the root alone chooses the rule, and only
// an open that has one pays for telling the others.
OpenTerms agree_on_terms(const Job& job, const Group& group, const OpenRequest& request, const std::string& path) {
  constexpr uint64_t kSpecial = 1;
  constexpr uint64_t kHasRule = 2;
  std::string rule;
  std::optional<Hints> hints;
  const auto meet = [&](const std::function<uint64_t()>& look_at_root) {
    Group::Tally mine;
    const auto failure = failure_of([&] {
      check_access_mode(request.mode);
      if (group.is_root()) mine.sum = look_at_root();
      hints.emplace(with_rule(job.settings(), rule), group.is_root()).apply(request.hints);
      mine.opinion = hints->digest() << 9 ^ request.mode;
    });
    return group.meet(mine, failure);
  };
  Group::Tally tally = meet([&] {
    rule = rule_for(job.settings().rules, path);
    return (is_special(path) ? kSpecial : 0) | (rule.empty() ? 0 : kHasRule);
  });
  if ((tally.sum & kHasRule) != 0) {
    group.comm().broadcast(rule);
    tally = meet([sum = tally.sum] { return sum; });
  }
  if (!tally.unanimous) {
    Error error(Cause::kNotSame, "the access mode and the pmembb_ hints must be the same on all ranks that open {}",
                quote(path));
    throw group.is_root() ? error.worth_telling() : error;
  }
  return {std::move(*hints), (tally.sum & kSpecial) != 0};
}

// The root opens the file first. Null if it is one for the stock component.
std::unique_ptr<RealFile> open_everywhere(Job& job, const Group& group, const std::string& path, int mode,
                                          const Hints& hints) {
  const mode_t permissions = hints.file_permissions();
  const int flags = (mode & MPI_MODE_RDONLY) != 0 ? O_RDONLY : (mode & MPI_MODE_WRONLY) != 0 ? O_WRONLY : O_RDWR;
  const RealFile::Writers writers = job.files().writers();
  constexpr mode_t kOwner = S_IRUSR | S_IWUSR;
  std::unique_ptr<RealFile> real;
  bool lent = false;
  auto failure = failure_of([&] {
    if (!group.is_root()) return;
    if ((mode & MPI_MODE_CREATE) == 0) return void(real = RealFile::open(path, flags, 0, writers));
    // The other ranks could not open a new file that denies its owner, so it does so only once they have.
    lent = (permissions & kOwner) != kOwner && access(path.c_str(), F_OK) != 0;
    const DrainHints& wanted = hints.drain_hints();
    const bool created = (wanted.striping_unit != 0 || wanted.striping_factor != 0) &&
                         create_striped(path, permissions | kOwner, wanted.striping_unit, wanted.striping_factor);
    const int exclusive = (mode & MPI_MODE_EXCL) != 0 && !created ? O_EXCL : 0;
    real = RealFile::open(path, flags | O_CREAT | exclusive, permissions | kOwner, writers);
  });
  const uint64_t fingerprint = group.meet({.sum = real ? real->id().fingerprint() : 0}, failure).sum;
  bool for_stock = false;
  failure = failure_of([&] {
    if (!real) real = RealFile::open_like(path, flags, writers, fingerprint);
    if (group.leads_node()) finish_dead_bursts(job, *real);
    if (!job.cluster().spans_nodes()) return;
    // Even a handle of one rank may share its file with other nodes' handles. And one name may mean a different file on
    // each node, as under /tmp, which a drain would mix up.
    const bool shareable = real->file_system().shareable();
    for_stock = !shareable || (flags != O_RDONLY && real->id().fingerprint() != fingerprint);
    if (!shareable && group.is_root() && hints.settings().drain != DrainMode::kSync) {
      warn_once(
          "the stock component takes the files of a job on several nodes on this file system, so no drain is deferred");
    }
    if (!for_stock && flags == O_RDONLY && group.leads_node()) real->revalidate();
  });
  for_stock = group.meet({.sum = for_stock}, failure).sum != 0;
  if (struct stat status{}; lent && fstat(real->descriptor().get(), &status) == 0) {
    fchmod(real->descriptor().get(), status.st_mode & permissions);
  }
  return for_stock ? nullptr : std::move(real);
}

}  // namespace

std::unique_ptr<Handle> open(Job* job, const OpenRequest& request) {
  const std::string path = path_of(request.name);
  int size = 0;
  check(PMPI_Comm_size(request.comm, &size));
  if (job != nullptr) job->agent().connect();
  // Opening a file together orders the ranks, as any message would.
  if (job != nullptr && job->cluster().spans_nodes() && size > 1) job->bursts().end_all();
  Communicator comm = Communicator::split(request.comm);
  if (job == nullptr || !request.within_job) {
    prepare_for_stock(job, comm, path);
    return nullptr;
  }
  Group group(job->cluster(), std::move(comm));
  auto [hints, special] = agree_on_terms(*job, group, request, path);
  if ((special || !hints.settings().enable) && prepare_unless_replaced(*job, group, path, request.mode)) return nullptr;

  if (size == job->cluster().world().size() && job->cluster().connect(group.comm())) {
    if (group.is_root() && !job->cluster().notice().empty()) warn(job->cluster().notice());
  }
  const News news = News::heard_by(job->pool().state());
  auto real = open_everywhere(*job, group, path, request.mode, hints);
  if (!real) {
    // The stock component must still be able to create it.
    group.at_root([&] {
      if ((request.mode & MPI_MODE_EXCL) != 0) unlink(path.c_str());
    });
    group.together([&] {
      if (group.leads_node()) prepare_for_stock(job, Communicator(), path);
    });
    return nullptr;
  }
  return std::make_unique<Handle>(*job, request, std::move(group), std::move(real), std::move(hints), news);
}

}  // namespace pmembb
