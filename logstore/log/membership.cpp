#include "logstore/log/membership.hpp"

namespace pmembb {

SetEntry Membership::read() const {
  const PoolLocks::Held lock = log_.lock();
  if (!log_.is_member()) return {};
  SetEntry set = entry();
  if (set.count > SetEntry::kMostMembers || set.own_place >= set.count) set.count = set.own_place = 0;
  for (MemberEntry& member : set.members) member.host.back() = '\0';
  return set;
}

uint64_t Membership::protected_bytes() const {
  if (!log_.is_member() || entry().terms.covered == 0) return 0;
  return entry().shares.at(entry().own_place % SetEntry::kMostMembers).bytes;
}

bool Membership::begin(const SetEntry& set) const {
  const PoolLocks::Held lock = log_.lock();
  if (!log_.live() || log_.entry().enrolment != 0 || log_.path().size() >= Geometry::kLongestMemberPath) return false;
  Medium& medium = log_.pool().medium();
  log_.set_joint_flag(FileEntry::kUnconfirmed, true);
  entry() = set;
  medium.persist(entry());
  log_.entry().enrolment = FileEntry::kMember;
  medium.persist(log_.entry().enrolment);
  return true;
}

void Membership::seat(SetEntry set) const {
  const SetEntry before = read();
  for (uint32_t old = 0; old < before.count; ++old) {
    for (uint32_t place = 0; place < set.count; ++place) {
      if (set.members.at(place).token == before.members.at(old).token) set.shares.at(place) = before.shares.at(old);
    }
  }
  const PoolLocks::Held lock = log_.lock();
  entry() = set;
  log_.pool().medium().persist(entry());
  log_.confirm_enrolment();
}

void Membership::unseat(uint64_t version) const {
  const PoolLocks::Held lock = log_.lock();
  entry().terms.version = version;
  log_.set_joint_flag(FileEntry::kUnconfirmed, true);
}

void Membership::set_shares(std::span<const SetEntry::Share> shares) const {
  auto& stored = entry().shares;
  stored = {};
  std::ranges::copy(shares.first(std::min(shares.size(), stored.size())), stored.begin());
  log_.pool().medium().flush(&stored, sizeof stored);
}

}  // namespace pmembb
