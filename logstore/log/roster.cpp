#include "logstore/log/roster.hpp"

#include "base/host.hpp"

namespace pmembb {
namespace {

// Where a roster is, as the word in its home's entry says.
struct RosterPlace {
  RosterPlace(uint64_t word, const Geometry& geometry) {
    const uint32_t index = static_cast<uint32_t>(word) - 1;
    if (index >= geometry.segment_count) return;
    start = geometry.payload(index);
    used = std::min(word >> 32, geometry.segment_size / sizeof(RosterEntry));
  }

  LogOffset start{};
  uint64_t used = 0;
};

uint64_t slot_and_checksum(const LogAddress& follower, uint64_t home_token) {
  const std::array words{follower.pool, uint64_t{follower.slot}, follower.token, home_token};
  return uint64_t{follower.slot} << 32 | crc32c(words.data(), sizeof words);
}

// Returns whether all of the entries that are taken are sound.
bool list_followers(std::span<const RosterEntry> entries, uint64_t home_token, std::vector<Follower>& followers) {
  bool sound = true;
  for (const RosterEntry& entry : entries) {
    const uint64_t token = entry.token;
    if (token == 0) continue;
    const uint64_t summary = entry.slot_and_checksum;
    Follower follower{{entry.pool, static_cast<uint32_t>(summary >> 32), token}, entry.host};
    follower.host.back() = '\0';
    summary == slot_and_checksum(follower.address, home_token) ? followers.push_back(follower) : void(sound = false);
  }
  return sound;
}

}  // namespace

Follower Follower::of(const FileLog& log) {
  Follower follower{log.address()};
  pmembb::host_name().copy(follower.host.data(), follower.host.size() - 1);
  return follower;
}

std::span<RosterEntry> Roster::entries() const {
  const RosterPlace place(home_.entry().polled.roster, home_.pool().geometry());
  return {&home_.pool().at<RosterEntry>(place.start), home_.exists() ? place.used : 0};
}

bool Roster::empty() const {
  return std::ranges::all_of(entries(), [](const RosterEntry& entry) { return entry.token == 0; });
}

std::vector<Follower> Roster::followers() const {
  std::vector<Follower> followers;
  list_followers(entries(), home_.token(), followers);
  return followers;
}

bool Roster::take_segment() {
  // A process that has died may have taken one.
  home_.release_side_segments([](const Segment&) { return true; });
  const auto taken = home_.take_side_segment(sizeof(RosterEntry), 0);
  if (taken) home_.entry().polled.roster = taken->index() + 1;
  return taken.has_value();
}

bool Roster::add(const Follower& follower) {
  Pool& pool = home_.pool();
  const PoolLocks::Held lock = home_.lock();
  Word& word = home_.entry().polled.roster;
  if (!home_.live() || (word == 0 && !take_segment())) return false;
  const RosterPlace roster(word, pool.geometry());
  const std::span<RosterEntry> taken = entries();
  const auto place_of = [&](uint64_t token) -> uint64_t {
    return std::ranges::find_if(taken, [&](const RosterEntry& entry) { return entry.token == token; }) - taken.begin();
  };
  uint64_t place = place_of(follower.address.token);
  if (place == taken.size()) place = place_of(0);
  const LogOffset offset = roster.start + place * sizeof(RosterEntry);
  if (roster.start == LogOffset{} || place == pool.geometry().segment_size / sizeof(RosterEntry) ||
      !pool.back(offset, sizeof(RosterEntry))) {
    return false;
  }
  auto& entry = pool.at<RosterEntry>(offset);
  entry.pool = follower.address.pool;
  entry.slot_and_checksum = slot_and_checksum(follower.address, home_.token());
  entry.host = follower.host;
  entry.token = follower.address.token;
  pool.medium().persist(entry);  // Before the word that makes a new place count.
  if (place == taken.size()) word.add(int64_t{1} << 32);
  pool.medium().persist(word);
  return true;
}

void Roster::strike_off(std::span<const uint64_t> tokens) {
  strike_off_if([&](uint64_t token) { return std::ranges::find(tokens, token) != tokens.end(); });
}

void Roster::clear() {
  strike_off_if([](uint64_t) { return true; });
}

void Roster::strike_off_if(const std::function<bool(uint64_t token)>& chosen) {
  const PoolLocks::Held lock = home_.lock();
  for (RosterEntry& entry : entries()) {
    if (!chosen(entry.token)) continue;
    entry.token = 0;
    home_.pool().medium().flush(&entry, sizeof entry);
  }
  home_.pool().medium().fence();
}

void Roster::release() {
  if (Word& word = home_.entry().polled.roster; word != 0) {
    word = 0;
    home_.pool().medium().persist(word);
  }
  if (!home_.side_segments().empty()) home_.release_side_segments([](const Segment&) { return true; });
}

// A home releases its roster only after it has gone out of service, so one that is live afterwards had it throughout.
std::vector<Roster::Copy> Roster::read(Pool& pool, std::span<const Holder> homes) {
  constexpr int kTries = 100;  // An entry that is changing looks like a damaged one.
  std::vector<Copy> copies(homes.size());
  std::vector<FileEntry> heads(homes.size());
  std::vector<std::vector<RosterEntry>> entries(homes.size());
  const auto from_each = [&](auto&& get) {
    for (size_t i = 0; i < homes.size(); ++i) {
      if (const Geometry& geometry = homes[i].geometry(pool); homes[i].slot < geometry.file_count) get(i, geometry);
    }
    for (const Holder& home : homes) home.wait();
  };
  const auto get_head = [&](size_t i, const Geometry& geometry) {
    homes[i].get(pool, geometry.file(homes[i].slot), &heads[i]);
  };
  for (int tries = 0; tries == 0 || (tries < kTries && std::ranges::any_of(copies, &Copy::damaged)); ++tries) {
    if (tries != 0) Pool::pause();
    from_each(get_head);
    from_each([&](size_t i, const Geometry& geometry) {
      const RosterPlace place(heads[i].token == homes[i].token ? heads[i].polled.roster : uint64_t{0}, geometry);
      entries[i].resize(place.used);
      homes[i].get(pool, place.start, entries[i].data(), place.used);
    });
    from_each(get_head);
    for (size_t i = 0; i < homes.size(); ++i) {
      const bool exists = heads[i].token == homes[i].token;
      copies[i] = {exists && heads[i].standing == static_cast<uint64_t>(Standing::kLive)};
      copies[i].damaged =
          exists && !list_followers(entries[i], homes[i].token, copies[i].followers) && copies[i].home_is_live;
    }
  }
  return copies;
}

}  // namespace pmembb
