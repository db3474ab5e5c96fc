#pragma once

#include "fcoll/held_logs.hpp"

// How a file gets a charter, changes it and loses it. The file's mark is what decides: members are told afterwards, and
// one that has not been told looks at the mark. docs/redundancy.md explains the order of the steps.
namespace pmembb {

struct Redundancy {
  uint32_t losses;
  uint32_t set_size;
};

// Gives each of `nodes`, and the other nodes of their sets, a log of the file that is a member. False if that must wait
// until the file has been drained. Throws if it cannot be done, with the reason.
bool enlist(Holders& holders, BufferedFile& file, std::span<const uint32_t> nodes, const Redundancy& redundancy);

// Removes what a failure of that has left on this node. Other logs would make even direct writes need marks.
void withdraw(Holders& holders, BufferedFile& file);

// Has `nodes` create logs of the file, and returns those that there are.
std::vector<HolderId> join(Holders& holders, const Route& route, BufferedFile& file, std::span<const uint32_t> nodes);
MemberEntry member_entry(const Directory& directory, const HolderId& id, uint32_t set);

// Puts `charter` in force, as a new version. All of its members are held. `newcomers` are no members yet. False if one
// of those is not a new log, and then nothing has changed.
bool issue(HeldLogs& held, Charter& charter, std::span<const HolderId> newcomers = {});

// Tells the members of the charter that is in force where they belong.
void seat(HeldLogs& held, const Charter& charter);

enum class Disbanding { kIfEmptyAndClosed, kIfEmpty, kFileDeleted };

// Removes the charter's mark, and releases its members, which leave. They are held, and `census` has found them.
void disband(HeldLogs& held, const Census& census, const Charter& charter, Disbanding reason);

}  // namespace pmembb
