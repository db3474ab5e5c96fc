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

enum class Inheritance {
  kNothing,
  kWhole,
  // Only on the root. An operator has only this node's part of the file, while other nodes may be draining theirs. Its
  // writes must then renew the node's working note.
  kPart,
  kPartDrained,
};

struct Takings {
  Inheritance inheritance;
  bool copied;  // The file is a copy of an incomplete one.
};

// Makes the logs that a file's marks lead to usable by this job: it recovers those of jobs that have ended, and applies
// a truncation that has happened since. Collective. Throws if any is out of reach.
Takings take_over(Job& job, const Group& group, BufferedFile& file, Purpose purpose);

inline constexpr std::string_view kChangedBySomeoneElse = "has been changed by someone else since its job ended";

// The error for a log that must not be replayed.
Error left_behind(const std::string& path, std::string_view what_happened);

// Removes the empty logs that dead jobs have left on this node, and those whose removal has failed, with their marks.
// The same goes for members that their sets have left behind.
void reclaim_empty_logs(Job& job);

}  // namespace pmembb
