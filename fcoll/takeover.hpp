#pragma once

#include "fcoll/job.hpp"
#include "fcoll/outside_change.hpp"

namespace pmembb {

// Why a job takes a file over.
enum class Purpose {
  // Needs a whole file. Logs that someone else's change has overtaken are set aside, and the file is used as it is.
  kProgram,
  // Saves what it can. It takes damaged logs too, and sets overtaken ones aside without a word.
  kOperator,
  // The same on a node by itself. Where other nodes hold parts of the file too, it drains this node's at once.
  kOperatorOfNode,
  // Only wants the space. Anything amiss is an error, and changes nothing.
  kBystander,
};

// kPartDrained: an operator has only this node's part of the file, and that has been drained by itself.
enum class Inheritance { kNothing, kWhole, kPartDrained };

// Makes the logs that a file's marks lead to usable by this job: it recovers those of jobs that have ended, and applies
// a truncation that has happened since. Collective. If any is out of reach, or the file is a copy of an incomplete one,
// it throws with the cause kIncomplete. That prints nothing if the caller `may_do_without` them.
Inheritance take_over(Job& job, const Group& group, BufferedFile& file, Purpose purpose, bool may_do_without = false);

inline constexpr std::string_view kChangedBySomeoneElse = "has been changed by someone else since its job ended";

// The error for a log that must not be replayed.
Error left_behind(const std::string& path, std::string_view what_happened);

}  // namespace pmembb
