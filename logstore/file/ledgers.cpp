#include "logstore/file/ledgers.hpp"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include "base/error.hpp"
#include "base/system_call.hpp"

namespace pmembb {
namespace {

constexpr std::string_view kLedgerKind = "ledger";
constexpr std::string_view kMemberKind = "member";
constexpr std::string_view kWritingKind = "writing";
constexpr std::string_view kFinishedKind = "finished";

}  // namespace

std::string Ledgers::name(std::string_view kind, uint64_t token) const {
  return fmt::format("{}.{:x}.{:x}", kind, tag_of(file_.id()), token);
}

void Ledgers::for_each(
    const std::function<void(const std::string&, std::string_view, uint64_t, uint64_t)>& visit) const {
  const std::string tag = fmt::format(".{:x}.", tag_of(file_.id()));
  for (const std::string& name : folder_.names()) {
    const size_t place = name.find(tag);
    if (place == std::string::npos || name.starts_with("user.")) continue;
    const std::pair<std::string, std::string> texts = absl::StrSplit(name.substr(place + tag.size()), '.');
    uint64_t token = 0;
    uint64_t count = 0;
    if (absl::SimpleHexAtoi(texts.first, &token) && (texts.second.empty() || absl::SimpleHexAtoi(texts.second, &count)))
      visit(name, std::string_view(name).substr(0, place), token, count);
  }
}

Ledgers::Listing Ledgers::list() const {
  Listing listing;
  for_each([&](const std::string& /*name*/, std::string_view kind, uint64_t token, uint64_t count) {
    if (kind == kLedgerKind || kind == kMemberKind) listing.ledgers.insert(token);
    if (kind == kMemberKind) listing.members.insert(token);
    if (kind == kWritingKind) listing.writing.insert(token);
    if (kind == kFinishedKind) listing.finished.insert(token);
    listing.member_count = std::max(listing.member_count, count);
  });
  return listing;
}

std::unique_ptr<Ledger> Ledgers::open(const Listing& listing, uint64_t token) const {
  const std::string own = name(listing.members.contains(token) ? kMemberKind : kLedgerKind, token);
  const std::string path = folder_.path() + "/" + own;
  Descriptor opened = folder_.open(own);
  struct stat status{};
  if (!opened || fstat(opened.get(), &status) != 0) throw Error::system("cannot open", path);
  // Whoever may write to the folder could otherwise keep this user's bytes from the file.
  if (status.st_uid != geteuid()) throw Error(Cause::kAccess, "the ledger {} is another user's", quote(path));
  return std::make_unique<Ledger>(std::make_unique<RealFile>(std::move(opened), path));
}

void Ledgers::publish(const FileLog& log) const {
  folder_.add_whole(name(log.is_member() ? kMemberKind : kLedgerKind, log.token()),
                    [&](RealFile& target) { Ledger::write(log, target); });
}

void Ledgers::set_writing(uint64_t token, bool writing) const {
  if (!writing) return remove(name(kWritingKind, token)), file_.publish_names(path());
  if (!folder_.add(name(kWritingKind, token))) throw Error::system("cannot write to", path());
}

void Ledgers::set_finished(uint64_t token, uint64_t member_count) const {
  if (!folder_.add(fmt::format("{}.{:x}", name(kFinishedKind, token), member_count)))
    throw Error::system("cannot write to", path());
}

void Ledgers::remove(const std::string& name) const {
  if (!folder_.remove(name) && !means_absent(errno)) throw Error::system("cannot remove", path() + "/" + name);
}

bool Ledgers::remove_those_of_members() const {
  const Listing listing = list();
  // A member that passes for finished must never lack its ledger.
  for (const bool ledgers : {false, true}) {
    for_each([&](const std::string& name, std::string_view kind, uint64_t token, uint64_t /*count*/) {
      if (listing.members.contains(token) && (kind == kMemberKind) == ledgers) remove(name);
    });
  }
  return listing.ledgers != listing.members;
}

void Ledgers::remove_all() const {
  for_each([&](const std::string& name, auto... /*rest*/) { remove(name); });
}

}  // namespace pmembb
