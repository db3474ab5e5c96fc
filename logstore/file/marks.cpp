#include "logstore/file/marks.hpp"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <fmt/ranges.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <climits>
#include <set>

#include "base/error.hpp"
#include "base/system_call.hpp"
#include "logstore/file/ledgers.hpp"
#include "logstore/log/membership.hpp"

namespace pmembb {
namespace {

constexpr std::string_view kPrefix = "user.pmembb.";
// Looking for a folder that is not there costs several round trips. So where there are attributes, the folder counts
// only while the file has one of ours, and this one stands in for marks that found no room.
constexpr const char* kSignpost = "user.pmembb.beside";

// Added to the time in a working note.
constexpr uint64_t kWorking = uint64_t{1} << 63;

// No log has this token, nor those of Marks::Activity, so they serve as the names of notes.
constexpr uint64_t kLedgerNote = 1;

std::string name_with(const RealFile& file, const std::vector<uint64_t>& fields) {
  return fmt::format("{}{:x}.{:x}", kPrefix, tag_of(file.id()), fmt::join(fields, "."));
}

// Where a mark is in two places, its attribute ends with this, and counts only once the file has left the folder
// behind. A client without attributes can then remove the mark.
uint64_t digest_of_folder(const RealFile& file) {
  const std::string folder = SideFolder(file).path();
  return crc32c(folder.data(), folder.size());
}

std::string twin_of(const RealFile& file, const std::string& name) {
  return fmt::format("{}.{:x}", name, digest_of_folder(file));
}

std::string name_of_mark(const RealFile& file, const LogAddress& log) {
  return name_with(file, {log.pool, log.token, log.slot});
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

// Returns 0 or an errno value.
template <typename Change>
int change_attribute(const RealFile& file, Change&& change) {
  return RealFile::with_write_permission(file.descriptor(), [&] { return change(file.descriptor().get()); });
}

bool set_attribute(const RealFile& file, const std::string& name, const std::string& value = "") {
  const auto set = [&](int number) { return fsetxattr(number, name.c_str(), value.data(), value.size(), 0); };
  return change_attribute(file, set) == 0;
}

void remove_name(const RealFile& file, const std::string& name) {
  const int reason = change_attribute(file, [&](int number) { return fremovexattr(number, name.c_str()); });
  if (reason == 0 && file.file_system().uniform_attributes) return;
  if (reason != 0 && reason != ENODATA && reason != ENOTSUP && reason != EACCES && reason != EPERM) {
    if (!file.deleted_elsewhere(reason)) throw Error::system("cannot remove pmembb's mark from", file.path(), reason);
  }
  if (!SideFolder(file).remove(name) && (!means_absent(errno) || reason == EACCES || reason == EPERM)) {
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
  // Some clients may see only the folder.
  if (!file.file_system().uniform_attributes) return SideFolder(file).add(name, value);
  if (set_attribute(file, name, value)) return true;
  if (!SideFolder(file).add(name, value)) return false;
  // If there is no room even for the signpost, whoever removes another mark puts it up.
  if (set_attribute(file, kSignpost) || lacks_attributes(file) || !list_attributes(file).empty()) return true;
  remove_name(file, name);
  return false;
}

bool add_mark(const RealFile& file, const std::string& name, const std::string& location) {
  if (!add_name(file, name, location)) return false;
  if (!file.file_system().uniform_attributes) set_attribute(file, twin_of(file, name), location);
  return true;
}

}  // namespace

CharterMark Marks::Name::charter() const {
  CharterMark mark{fields[0], fields[1]};
  for (size_t i = 2; i + 2 < fields.size(); i += 3)
    mark.keepers.push_back({fields[i], static_cast<uint32_t>(fields[i + 2]), fields[i + 1]});
  return mark;
}

std::pair<uint64_t, Marks::Name> Marks::parse(const std::string& text) {
  std::vector<uint64_t> fields;
  if (!text.starts_with(kPrefix)) return {};
  for (const absl::string_view part : absl::StrSplit(text.c_str() + kPrefix.size(), '.')) {
    if (uint64_t field = 0; absl::SimpleHexAtoi(part, &field)) fields.push_back(field);
  }
  if (fields.empty()) return {};
  return {fields[0], {text, {fields.begin() + 1, fields.end()}}};
}

bool Marks::is_own_tag(uint64_t tag) const { return tag == tag_of(file_->id()) || tag == tag_of(file_->former_id()); }

Marks::Marks(const RealFile& file, Search search) : file_(&file) {
  if (search == Search::kNone) return;
  std::vector<std::string> texts = list_attributes(file);
  signposted_ = std::ranges::find(texts, kSignpost) != texts.end();
  for (const std::string& text : texts) {
    if (auto [tag, name] = parse(text); !name.fields.empty() && !is_own_tag(tag)) foreign_.push_back(std::move(name));
  }
  if (search == Search::kThorough || !texts.empty() || !file.keeps_attributes()) {
    const std::vector<std::string> beside = SideFolder(file).names();
    texts.insert(texts.end(), beside.begin(), beside.end());
    has_folder_ = !beside.empty();
  }
  std::ranges::sort(texts);
  texts.erase(std::unique(texts.begin(), texts.end()), texts.end());
  for (const std::string& text : texts) {
    auto [tag, name] = parse(text);
    if (name.fields.empty() || !is_own_tag(tag)) continue;
    if (name.fields.size() == 1) farewells_.push_back(name.fields[0]);
    names_.push_back(std::move(name));
  }
  std::ranges::sort(farewells_);
  for (const Name& name : names_) {
    if (name.is_twin() && name.fields.back() == digest_of_folder(file)) continue;
    if (name.is_mark() && !has_left(name.log())) logs_.push_back(name.log());
    if (name.is_charter()) charters_.push_back(name.charter());
  }
  std::ranges::sort(charters_, {}, [](const CharterMark& mark) { return std::pair(mark.lineage, ~mark.version); });
  all_charters_ = charters_;
  const auto same_lineage = [](const CharterMark& one, const CharterMark& other) {
    return one.lineage == other.lineage;
  };
  charters_.erase(std::unique(charters_.begin(), charters_.end(), same_lineage), charters_.end());
  std::ranges::sort(logs_);
  logs_.erase(std::unique(logs_.begin(), logs_.end()), logs_.end());
}

Marks Marks::fresh(const RealFile& file) {
  file.revalidate_attributes();
  return Marks(file);
}

bool Marks::copied() const {
  return std::ranges::any_of(foreign_, [](const Name& name) { return name.is_mark() || name.is_charter(); });
}

void Marks::remove_foreign() const {
  for (const Name& name : foreign_) remove_name(*file_, name.text);
  if (signposted_ && !foreign_.empty() && empty()) tidy_up();
}

const CharterMark* Marks::charter(uint64_t lineage) const {
  const auto found = std::ranges::find(charters_, lineage, &CharterMark::lineage);
  return found == charters_.end() ? nullptr : &*found;
}

std::vector<uint64_t> Marks::versions_of(uint64_t lineage) const {
  std::set<uint64_t> versions;
  for (const CharterMark& mark : all_charters_) {
    if (mark.lineage == lineage) versions.insert(mark.version);
  }
  return {versions.begin(), versions.end()};
}

bool Marks::lead_to(const FileLog& log) const {
  if (log.is_member()) return charter(Membership(log).entry().terms.lineage) != nullptr;
  const auto home = log.home();
  return has(log.address()) || (home && has(*home) && !has_left(log.address()));
}

std::string Marks::location(const LogAddress& log) const {
  return value_of([&](const Name& one) { return one.is_mark() && one.log() == log; });
}

std::string Marks::location(const CharterMark& charter) const {
  return value_of([&](const Name& one) { return one.is_charter() && one.charter() == charter; });
}

std::string Marks::value_of(const std::function<bool(const Name&)>& chosen) const {
  const auto name = std::ranges::find_if(names_, chosen);
  std::string value(2 * PATH_MAX, '\0');
  ssize_t size =
      name == names_.end() ? 0 : fgetxattr(file_->descriptor().get(), name->text.c_str(), value.data(), value.size());
  if (size < 0) {
    const auto beside = SideFolder(*file_).open(name->text);
    size = read(beside.get(), value.data(), value.size());
  }
  return size > 0 ? value.substr(0, size) : "an unknown node";
}

bool Marks::explain_time(uint64_t modified) const {
  return std::ranges::any_of(names_, [&](const Name& name) {
    if (!name.is_departure_note()) return false;
    const uint64_t time = name.fields[1];
    // Release 0.1.0 gave its working notes no time.
    return time == modified || time == 0 || (time >= kWorking && modified < time - kWorking + kLongestOwnChange);
  });
}

bool Marks::explain_time_by(Activity activity, uint64_t modified) const {
  uint64_t time = 0;
  const auto is_it = [&](const Name& one) { return one.fields == std::vector{static_cast<uint64_t>(activity)}; };
  return absl::SimpleHexAtoi(value_of(is_it), &time) && modified < time + kLongestOwnChange;
}

void Marks::renew_note(const RealFile& file, Activity activity) {
  add_name(file, name_with(file, {static_cast<uint64_t>(activity)}),
           fmt::format("{:016x}", nanoseconds(CLOCK_REALTIME)));
  if (activity == Activity::kOfPosix) remove_stray_notes(file);
}

// It may have a twin.
bool Marks::Name::is_ledger_note() const { return fields.size() <= 2 && fields[0] == kLedgerNote; }

bool Marks::has_ledger_note() const {
  return std::ranges::any_of(names_, [&](const Name& name) {
    return name.is_ledger_note() && (name.fields.size() == 1 || name.fields[1] != digest_of_folder(*file_));
  });
}

void Marks::add_ledger_note(const RealFile& file) {
  if (!add_mark(file, name_with(file, {kLedgerNote}), "")) throw Error::system("cannot leave a note on", file.path());
}

void Marks::remove_ledger_note() const {
  for (const Name& name : names_) {
    if (name.is_ledger_note()) remove_name(*file_, name.text);
  }
}

bool Marks::add(const RealFile& file, const LogAddress& log, const std::string& location) {
  return add_mark(file, name_of_mark(file, log), location);
}

bool Marks::add(const RealFile& file, const CharterMark& charter, const std::string& location) {
  std::vector<uint64_t> fields{charter.lineage, charter.version};
  for (const LogAddress& keeper : charter.keepers)
    fields.insert(fields.end(), {keeper.pool, keeper.token, keeper.slot});
  return add_mark(file, name_with(file, fields), location);
}

void Marks::add_note(uint64_t pool, uint64_t modified) const {
  add_name(*file_, name_with(*file_, {pool, modified}), "");
  for (const Name& older : names_) {
    if (older.is_departure_note() && older.fields[0] == pool && older.fields[1] != modified)
      remove_name(*file_, older.text);
  }
}

void Marks::add_departure_note(const RealFile& file, uint64_t pool, uint64_t modified) {
  const Marks marks(file);
  const auto is_elsewhere = [&](const LogAddress& log) { return log.pool != pool; };
  if (!marks.charters_.empty() || std::ranges::any_of(marks.logs_, is_elsewhere)) marks.add_note(pool, modified);
}

void Marks::add_working_note(const RealFile& file, uint64_t pool) {
  const Marks marks(file);
  if (marks.empty()) return;
  marks.add_note(pool, kWorking + nanoseconds(CLOCK_REALTIME));
  remove_stray_notes(file);
}

// For whoever has left a note without holding a log. The last mark may have gone just before, and so not have taken it.
void Marks::remove_stray_notes(const RealFile& file) {
  if (const Marks marks = fresh(file); marks.empty()) marks.tidy_up();
}

void Marks::add_farewell(const RealFile& file, const FileLog& follower) {
  const auto home = follower.home();
  if (home && fresh(file).has(*home) && !add_name(file, name_with(file, {follower.token()}), "")) {
    throw Error::system("cannot leave a note on", file.path());
  }
}

void Marks::remove(const RealFile& file, const LogAddress& log) {
  const std::string name = name_of_mark(file, log);
  if (!file.file_system().uniform_attributes) fremovexattr(file.descriptor().get(), twin_of(file, name).c_str());
  remove_name(file, name);
  Marks rest(file, Search::kThorough);
  // It may have another form of name, or two ranks may have set it at once, and one of them beside the file.
  const auto is_its_mark = [&](const Name& one) { return one.is_mark() && one.log() == log; };
  if (const auto other = std::ranges::find_if(rest.names_, is_its_mark); other != rest.names_.end()) {
    remove_name(file, other->text);
    rest = Marks(file, Search::kThorough);
  }
  rest.tidy_up();
}

void Marks::remove_charter(const RealFile& file, uint64_t lineage, const Extent& versions) {
  file.revalidate_attributes();
  std::vector<Name> names = Marks(file, Search::kThorough).names_;
  std::erase_if(names, [&](const Name& one) {
    return !one.is_charter() || one.fields[0] != lineage || !versions.covers({one.fields[1], one.fields[1] + 1});
  });
  // An earlier version must not come to light again.
  std::ranges::sort(names, {}, [](const Name& one) { return std::pair(one.fields[1], !one.is_twin()); });
  for (const Name& name : names) remove_name(file, name.text);
  Marks(file, Search::kThorough).tidy_up();
}

void Marks::remove_all() const {
  remove_foreign();
  for (const LogAddress& log : logs_) remove(*file_, log);
  for (const CharterMark& charter : charters_) remove_charter(*file_, charter.lineage);
}

// After the removal of a mark.
void Marks::tidy_up() const {
  const RealFile& file = *file_;
  if (!empty()) {
    if (has_folder_ && !signposted_ && file.file_system().uniform_attributes) set_attribute(file, kSignpost);
    return;
  }
  // Marks first, since a farewell may be all that cancels one.
  for (const bool marks : {true, false}) {
    for (const Name& other : names_) {
      if (other.is_mark() == marks) remove_name(file, other.text);
    }
  }
  if (has_folder_) Ledgers(file).remove_all();
  if (!signposted_) return;
  remove_name(file, kSignpost);
  if (!Marks(file, Search::kThorough).empty()) set_attribute(file, kSignpost);  // A node has come meanwhile.
}

bool shows_marks_of(const RealFile& file, const FileLog& log) {
  return file.keeps_attributes() || file.is_in_folder_of(log.path());
}

Error incomplete_copy(const RealFile& file) {
  return Error(Cause::kIncomplete,
               "{} is a copy of a file that was incomplete, and lacks what was still in that file's logs. Drain the "
               "original and copy it again; 'pmembb discard' accepts the copy as it is",
               quote(file.path()))
      .worth_telling();
}

Error out_of_reach(const RealFile& file, std::span<const std::string> places) {
  constexpr size_t kMostNamed = 64;
  std::vector<std::string> names;
  for (const std::string& place : places.first(std::min(places.size(), kMostNamed))) names.push_back(quote(place));
  if (places.size() > kMostNamed) names.push_back(fmt::format("and {} more", places.size() - kMostNamed));
  return Error(
             Cause::kIncomplete,
             "{} is incomplete: part of it is in logs that are out of reach, at {}. Use those nodes and pools, or run "
             "'pmembb drain' under mpiexec with one rank on each; if that data is lost, 'pmembb discard' accepts the "
             "file as it is",
             quote(file.path()), fmt::join(names, ", "))
      .worth_telling();
}

}  // namespace pmembb
