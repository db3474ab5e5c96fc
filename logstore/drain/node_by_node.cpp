#include "logstore/drain/node_by_node.hpp"

#include <thread>

#include "logstore/drain/node_drain.hpp"
#include "logstore/file/ledgers.hpp"
#include "logstore/log/membership.hpp"

namespace pmembb {
namespace {

// For another node that is said to be writing, while the file does not change.
constexpr uint64_t kPatienceWithWriter = 30 * kSecond;

// A log, and the ledgers of the others that may have some of the same bytes.
class Rivals {
 public:
  Rivals(const FileLog& log, const Ledgers& ledgers, const Ledgers::Listing& listing)
      : own_(Holder::of(log)), bounds_(log.entry().polled.bounds.extent()), index_(log.pool()) {
    std::vector<Holder> holders{own_};
    for (const uint64_t token : listing.ledgers) {
      auto ledger = token != log.token() ? ledgers.open(listing, token) : nullptr;
      if (ledger && ledger->bounds().meets(bounds_))
        holders.push_back(ledgers_.emplace_back(std::move(ledger))->holder());
    }
    index_.set_scope(kNowhere);
    index_.limit_patience();
    index_.set_holders(holders);
    index_.refresh(FileIndex::Poll::kAll);
  }

  bool overlap() { return !ledgers_.empty() && index_.overlaps_others(own_); }

  void write_own_bytes(BufferedFile& file, const RangeWriter::Gate& gate) {
    constexpr uint64_t kWindow = kGiB;
    index_.limit_to_file_size(file.real().status().size);
    RangeWriter writer(file, index_);
    writer.leave_out_other_nodes();
    const auto refresh = [&] { index_.refresh(FileIndex::Poll::kOutdated); };
    // Windows grow with the file, so that a sparse one does not take for ever.
    const uint64_t window = std::max(kWindow, bounds_.size() / 4096);
    for (FileOffset first = bounds_.first; first < bounds_.end; first += window)
      writer.write_in_steps(bounds_ & Extent{first, first + window}, gate, refresh);
    file.secure_drained(true);
    writer.require_nothing_lost();
  }

 private:
  const Holder own_;
  const Extent bounds_;
  std::vector<std::unique_ptr<Ledger>> ledgers_;
  FileIndex index_;
};

void await_writers(const RealFile& file, const Ledgers& ledgers, std::set<uint64_t> writers) {
  uint64_t modified = 0;
  uint64_t since = 0;
  for (uint64_t nap = kSecond / 100; !writers.empty(); nap = std::min(2 * nap, kSecond)) {
    if (const uint64_t now = file.status().modified; std::exchange(modified, now) != now) since = nanoseconds();
    if (since != 0 && nanoseconds() - since > kPatienceWithWriter) {
      throw Error(
          Cause::kFileInUse,
          "another node has stopped in the middle of draining {}. Run 'pmembb drain' there, and then here again",
          quote(file.path()));
    }
    std::this_thread::sleep_for(std::chrono::nanoseconds(nap));
    const std::set<uint64_t> still = ledgers.list().writing;
    std::erase_if(writers, [&](uint64_t token) { return !still.contains(token); });
  }
}

void write_own_bytes(BufferedFile& file, const FileLog& log, Rivals& rivals) {
  BufferedFile::OwnChange own_change(file, log);
  uint64_t noted_at = nanoseconds();
  Marks::add_working_note(file.real(), log.pool().id());
  file.writing_back_on_failure([&] {
    rivals.write_own_bytes(file, [&](const Extent& /*next*/) {
      own_change.renew();
      if (nanoseconds() - noted_at < kLongestOwnChange / 4) return true;
      noted_at = nanoseconds();
      Marks::add_working_note(file.real(), log.pool().id());
      return true;
    });
  });
}

// A node that fails in the middle stays on record as writing, since its client may still hold older bytes back.
void write_heeding_ledgers(BufferedFile& file, const FileLog& log, const Ledgers& ledgers) {
  const bool noted = Marks::fresh(file.real()).has_ledger_note();
  const Ledgers::Listing before = ledgers.list();
  if (noted && before.ledgers.empty()) {
    throw Error(Cause::kFileInUse,
                "{} has been moved since other nodes drained their parts of it. Move the folder of their ledgers to {}",
                quote(file.real().path()), quote(ledgers.path()));
  }
  if (before.finished.contains(log.token())) return;
  if (!before.ledgers.contains(log.token())) ledgers.publish(log);
  if (!noted) Marks::add_ledger_note(file.real());
  file.write_back(true);  // The note must outlast a power cut as surely as what follows.
  for (bool waited = false;; waited = true) {
    ledgers.set_writing(log.token(), true);
    Ledgers::Listing listing = ledgers.list();
    listing.writing.erase(log.token());
    Rivals rivals(log, ledgers, listing);
    const bool may_write = waited || listing.writing.empty() || !rivals.overlap();
    if (may_write) write_own_bytes(file, log, rivals);
    ledgers.set_writing(log.token(), false);
    if (may_write) return;
    await_writers(file.real(), ledgers, listing.writing);
  }
}

// 0 unless it has a copy of the charter.
uint64_t count_members(const FileLog& member, const CharterMark& mark) {
  for (const LogAddress& keeper : mark.keepers) {
    if (keeper.token != member.token()) continue;
    if (const auto charter = Charter::load(member.pool(), Holder::of(member), keeper.slot, mark))
      return charter->members.size();
  }
  return 0;
}

void finish_as_member(const RealFile& file, const FileLog& member, const Ledgers& ledgers) {
  Marks::add_departure_note(file, member.pool().id(), member.entry().modified);
  const uint64_t lineage = Membership(member).entry().terms.lineage;
  const Marks marks = Marks::fresh(file);
  if (marks.charter(lineage) == nullptr) return;
  ledgers.set_finished(member.token(), count_members(member, *marks.charter(lineage)));
  if (const Ledgers::Listing listing = ledgers.list(); listing.finished.size() == listing.member_count)
    Marks::remove_charter(file, lineage);
}

}  // namespace

bool can_drain_by_itself(const FileLog& log, const Marks& marks) {
  if (is_undecided(log.state())) return false;
  if (!log.is_member()) return true;
  const CharterTerms terms = Membership(log).read().terms;
  const CharterMark* mark = marks.charter(terms.lineage);
  return marks.charters().size() == 1 && mark != nullptr && mark->version == terms.version && terms.mending == 0;
}

void drain_by_itself(BufferedFile& file, FileLog& log) {
  const auto damage = failure_of([&] {
    if (const auto found = log.verify(log.seal(), {}); !found.empty()) throw damage_error(file.real().path(), found);
    log.pool().require_sound_tables();
  });
  // What is sound of a damaged log can be saved only if no other log has any of its bytes.
  if (damage && log.entry().independent == 0) throw Error(*damage);
  const Ledgers ledgers(file.real());
  if (log.is_member()) {
    write_heeding_ledgers(file, log, ledgers);
    return finish_as_member(file.real(), log, ledgers);
  }
  if (log.entry().independent != 0) {
    Rivals none(log, ledgers, {});
    write_own_bytes(file, log, none);
    if (damage) throw Error(*damage);
  } else if (!log.segments().empty()) {
    write_heeding_ledgers(file, log, ledgers);
  }
  file.discard(log, BufferedFile::Notice::kNote);
}

}  // namespace pmembb
