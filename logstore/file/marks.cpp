#include "logstore/file/marks.hpp"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <climits>
#include <filesystem>

#include "base/error.hpp"
#include "base/folder.hpp"
#include "base/host.hpp"
#include "base/system_call.hpp"

namespace pmembb {
namespace {

constexpr std::string_view kPrefix = "user.pmembb.";
// Looking for a folder that is not there costs several round trips. So where there are attributes, the folder counts
// only while the file has one of ours, and this one stands in for marks that found no room.
constexpr const char* kSignpost = "user.pmembb.beside";

// Added to the time in a working note.
constexpr uint64_t kWorking = uint64_t{1} << 63;

std::string folder_of(const RealFile& file) {
  return std::filesystem::path(file.path()).replace_filename(fmt::format(".pmembb-{:x}", file.id().inode));
}

// Tells this file's marks from those of an original that it was copied from, or of an earlier user of its inode.
uint32_t tag_of(const RealFile& file) { return crc32c(&file.id(), offsetof(FileId, device)); }

std::string name_of_mark(const RealFile& file, const Mark& mark) {
  return fmt::format("{}{:x}.{:x}.{:x}.{:x}", kPrefix, tag_of(file), mark.pool, mark.token, mark.slot);
}

std::vector<std::string> list_attributes(const RealFile& file) {
  std::string list(kKiB, '\0');
  ssize_t size = 0;
  // GlusterFS fails with ENODATA when another node removes an attribute in the middle of the listing.
  for (int tries = 100; tries > 0; --tries) {
    size = flistxattr(file.descriptor().get(), list.data(), list.size());
    if (size >= 0 || (errno != ERANGE && errno != ENODATA && errno != EINTR)) break;
    if (errno == ERANGE) list.resize(XATTR_LIST_MAX);
  }
  // A file system that is known to have attributes cannot stop having them.
  if (const int reason = errno;
      size < 0 && (reason != ENOTSUP || file.keeps_attributes()) && !file.deleted_elsewhere(reason)) {
    throw Error::system("cannot list the attributes of", file.path(), reason);
  }
  list.resize(std::max<ssize_t>(size, 0));
  std::vector<std::string> names = absl::StrSplit(list, '\0', absl::SkipEmpty());
  std::erase_if(names, [](const std::string& name) { return !name.starts_with(kPrefix); });
  return names;
}

std::vector<std::string> list_folder(const RealFile& file) {
  std::vector<std::string> names;
  for_each_name(folder_of(file), [&](std::string_view name) { return names.emplace_back(name), true; });
  return names;
}

// Returns 0 or an errno value.
template <typename Change>
int change_attribute(const RealFile& file, Change&& change) {
  return RealFile::with_write_permission(file.descriptor(), [&] { return change(file.descriptor().get()); });
}

bool set_attribute(const RealFile& file, const std::string& name, const std::string& value = "") {
  const auto set = [&](int number) { return fsetxattr(number, name.c_str(), value.data(), value.size(), 0); };
  return change_attribute(file, set) == 0;
}

bool add_to_folder(const RealFile& file, const std::string& name, const std::string& value) {
  const std::string folder = folder_of(file);
  // Another node may remove the folder, with its last mark, between these two steps.
  while (mkdir(folder.c_str(), 0777) == 0 || errno == EEXIST) {
    const Descriptor inside = Descriptor::open(folder, O_DIRECTORY | O_NOFOLLOW);
    const Descriptor mark(inside ? openat(inside.get(), name.c_str(), O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666)
                                 : -1);
    if (!mark && errno == ENOENT) continue;
    if (!mark) break;
    // The name is the mark. The text only helps people, so a full disk may cut it short.
    std::ignore = write(mark.get(), value.data(), value.size());
    return fsync(inside.get()) == 0 || errno == EINVAL;
  }
  return false;
}

void remove_name(const RealFile& file, const std::string& name) {
  const int reason = change_attribute(file, [&](int number) { return fremovexattr(number, name.c_str()); });
  if (reason == 0) return;
  if (reason != ENODATA && reason != ENOTSUP && reason != EACCES && reason != EPERM) {
    if (file.deleted_elsewhere(reason)) return;
    throw Error::system("cannot remove pmembb's mark from", file.path(), reason);
  }
  const std::string folder = folder_of(file);
  if (unlink(fmt::format("{}/{}", folder, name).c_str()) == 0) {
    rmdir(folder.c_str());
  } else if (!means_absent(errno) || reason == EACCES || reason == EPERM) {
    throw Error::system("cannot remove pmembb's mark from", file.path(), means_absent(errno) ? reason : errno);
  }
}

bool lacks_attributes(const RealFile& file) {
  if (file.keeps_attributes() ||
      retrying([&] { return fgetxattr(file.descriptor().get(), kSignpost, nullptr, 0); }) >= 0)
    return false;
  if (errno != ENOTSUP && errno != ENODATA) throw Error::system("cannot read the attributes of", file.path());
  return errno == ENOTSUP;
}

bool add_name(const RealFile& file, const std::string& name, const std::string& value) {
  if (set_attribute(file, name, value)) return true;
  if (!add_to_folder(file, name, value)) return false;
  // If there is no room even for the signpost, whoever removes another mark puts it up.
  if (set_attribute(file, kSignpost) || lacks_attributes(file) || !list_attributes(file).empty()) return true;
  remove_name(file, name);
  return false;
}

}  // namespace

Marks::Marks(const RealFile& file, bool thorough) : file_(file) {
  std::vector<std::string> names = list_attributes(file);
  signposted_ = std::ranges::find(names, kSignpost) != names.end();
  if (thorough || !names.empty() || !file.keeps_attributes()) {
    const std::vector<std::string> beside = list_folder(file);
    names.insert(names.end(), beside.begin(), beside.end());
    has_folder_ = !beside.empty();
  }
  for (const std::string& name : names) {
    if (!name.starts_with(kPrefix)) continue;
    std::vector<uint64_t> fields;
    for (const absl::string_view text : absl::StrSplit(name.c_str() + kPrefix.size(), '.')) {
      if (uint64_t field = 0; absl::SimpleHexAtoi(text, &field)) fields.push_back(field);
    }
    if (fields.empty() || fields[0] != tag_of(file)) continue;
    if (fields.size() == 4) holders_.push_back({fields[1], static_cast<uint32_t>(fields[3]), fields[2]});
    if (fields.size() == 3) departure_notes_.push_back({fields[1], fields[2]});
  }
  std::ranges::sort(holders_);
  holders_.erase(std::unique(holders_.begin(), holders_.end()), holders_.end());
}

std::string Marks::name_of(const RealFile& file, const DepartureNote& note) {
  return fmt::format("{}{:x}.{:x}.{:x}", kPrefix, tag_of(file), note.pool, note.modified);
}

std::string Marks::location(const Mark& mark) const {
  const std::string name = name_of_mark(file_, mark);
  std::string value(2 * PATH_MAX, '\0');
  ssize_t size = fgetxattr(file_.descriptor().get(), name.c_str(), value.data(), value.size());
  if (size < 0) {
    const auto beside = Descriptor::open(folder_of(file_) + "/" + name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    size = read(beside.get(), value.data(), value.size());
  }
  return size > 0 ? value.substr(0, size) : "an unknown node";
}

bool Marks::explain_time(uint64_t modified) const {
  return std::ranges::any_of(departure_notes_, [&](const DepartureNote& note) {
    // Release 0.1.0 gave its working notes no time.
    return note.modified == modified || note.modified == 0 ||
           (note.modified >= kWorking && modified < note.modified - kWorking + kLongestOwnChange);
  });
}

bool Marks::add(const RealFile& file, const Mark& mark, const std::string& pool_path) {
  return add_name(file, name_of_mark(file, mark), fmt::format("{}:{}", host_name(), pool_path));
}

void Marks::add_departure_note(const RealFile& file, uint64_t pool, uint64_t modified) {
  const Marks marks(file);
  if (std::ranges::all_of(marks.holders_, [&](const Mark& mark) { return mark.pool == pool; })) return;
  add_name(file, name_of(file, {pool, modified}), "");
  for (const DepartureNote& older : marks.departure_notes_) {
    if (older.pool == pool && older.modified != modified) remove_name(file, name_of(file, older));
  }
}

void Marks::add_working_note(const RealFile& file, uint64_t pool) {
  add_departure_note(file, pool, kWorking + nanoseconds(CLOCK_REALTIME));
}

void Marks::remove(const RealFile& file, const Mark& mark) {
  remove_name(file, name_of_mark(file, mark));
  const Marks rest(file, true);
  // Two ranks may have set it at once, and one of them beside the file.
  if (std::ranges::binary_search(rest.holders_, mark) && rest.has_folder_) return remove(file, mark);
  if (!rest.holders_.empty()) {
    if (rest.has_folder_ && !rest.signposted_) set_attribute(file, kSignpost);
    return;
  }
  for (const DepartureNote& note : rest.departure_notes_) remove_name(file, name_of(file, note));
  if (!rest.signposted_) return;
  remove_name(file, kSignpost);
  if (!Marks(file, true).holders_.empty()) set_attribute(file, kSignpost);  // A node has come meanwhile.
}

Error out_of_reach(const RealFile& file, const Marks& marks, std::span<const Mark> unreachable) {
  std::vector<std::string> places;
  for (const Mark& mark : unreachable) places.push_back(quote(marks.location(mark)));
  return Error(
             Cause::kFileInUse,
             "{} is incomplete: part of it is in logs that are out of reach, at {}. Use those nodes and pools, or run "
             "'pmembb drain' under mpiexec with one rank on each; if that data is lost, 'pmembb discard' accepts the "
             "file as it is",
             quote(file.path()), fmt::join(places, ", "))
      .worth_telling();
}

}  // namespace pmembb
