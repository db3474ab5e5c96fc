#pragma once

#include "fcoll/held_logs.hpp"
#include "logstore/parity/parity_plan.hpp"

// Covering a set's records with parity. Sets do this independently of each other.
namespace pmembb {

// These take steps at members that are held, in the order of `ids`. `bits` are those of kSurvey.
std::vector<Survey> survey(HeldLogs& held, std::span<const HolderId> ids, uint64_t bits);
// Returns the worst outcome.
Combination::Outcome combine(HeldLogs& held, std::span<const HolderId> ids, const Assignments& assignments);
void drop_useless_parity(HeldLogs& held, std::span<const HolderId> ids, const Assignments& assignments);

// Covers all that such a set's logs hold, and has that count as acknowledged. The plan says whether it was possible.
// Earlier parity stays, for the caller to drop.
ParityPlan cover_everything(HeldLogs& held, std::span<const HolderId> ids, const CharterTerms& terms);

// For a sync or close: covers all records of a member's set. False if only a drain can make them safe.
bool protect(Holders& holders, BufferedFile& file, const SetEntry& set);

// While the program is writing: covers as many of the sealed segments as suits, unless someone needs the logs.
void protect_behind(Holders& holders, BufferedFile& file, const SetEntry& set);

}  // namespace pmembb
