#include "tools/file_system_check.hpp"

#include <sys/stat.h>
#include <sys/xattr.h>

#include "base/error.hpp"
#include "base/units.hpp"
#include "logstore/file/file_system.hpp"

namespace pmembb {
namespace {

std::string_view on_sharing(const FileSystem& facts) {
  using enum FileSystem::Caches;
  if (!facts.shareable())
    return "its clients may write back whole pages, so a job on several nodes leaves its files to the stock component";
  if (facts.caches == kAgree) return "its clients' caches agree, so reads and writes need nothing special";
  if (facts.caches == kBypassed)
    return "its clients cache whole pages that do not agree, so reads and writes bypass them with O_DIRECT";
  return "its clients' caches do not agree, so a node flushes its writes before it tells another node, which then "
         "drops its copies";
}

std::string_view on_marks(const FileSystem& facts, bool has_attributes) {
  if (!has_attributes) {
    return "it has no extended attributes here, so a deferred file's mark is in a hidden folder beside it, and stays "
           "behind if the file moves";
  }
  return facts.uniform_attributes
             ? "it has extended attributes, so a deferred file's mark is one, and moves with the file"
             : "other clients may lack extended attributes, so a deferred file's mark is one, and is also in a hidden "
               "folder beside it";
}

}  // namespace

Json check_file_system(const std::string& folder) {
  const Descriptor place = Descriptor::open(folder, O_RDONLY | O_NONBLOCK | O_NOCTTY);
  struct stat status{};
  if (!place || fstat(place.get(), &status) != 0) throw Error::system("cannot examine", folder);
  const FileSystem& facts = FileSystem::of(place, status.st_dev, folder);
  const bool has_attributes = fgetxattr(place.get(), "user.pmembb", nullptr, 0) >= 0 || errno != ENOTSUP;

  Json details{on_sharing(facts), on_marks(facts, has_attributes)};
  details.push_back(
      facts.locks_by_target
          ? "its clients lock by target, so in a drain each of a file's targets is written by one node"
          : fmt::format("it prefers blocks of {}, so drains write multiples of that", format_bytes(status.st_blksize)));
  if (facts.late_errors)
    details.push_back("a write may fail late, so deferred data leaves the log only after an fsync");
  if (facts.time_resolution != 0) {
    details.push_back(
        fmt::format("its times may be as coarse as {} s, so a job that leaves data in the log can take that much "
                    "longer to end, and after a crash only bursts that lengthen the file are recovered",
                    facts.time_resolution / kSecond));
  }
  Json check{{"result", facts.shareable() ? "ok" : "warning"},
             {"finding", fmt::format("{} is on {}. Source: {}", quote(folder), facts.name, facts.source)},
             {"details", details}};
  if (!facts.shareable()) check["remedy"] = "on one node, nothing; otherwise use a file system that the manual lists";
  return check;
}

}  // namespace pmembb
