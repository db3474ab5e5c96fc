#pragma once

#include "fcoll/joint_drain.hpp"

// The drains that MPI-IO calls ask for. Those that take a group are collective, and throw a failure on every rank.
namespace pmembb {

enum class Thoroughness {
  kOwn,  // What other nodes are still writing through their own handles may be left to them.
  kWhole,
};

// Puts the file's logged data in the real file, and frees the logs.
void drain(Job& job, const Group& group, BufferedFile& file, Thoroughness thoroughness, const DrainHints& hints = {},
           bool synced = false);

// Makes the real file `size` bytes long, and drops what is logged beyond that. The root asks `logged_end` where the
// file's deferred logs end, and gets nothing if there are none.
void resize(Job& job, const Group& group, BufferedFile& file, FileOffset size, const DrainHints& hints,
            const std::function<std::optional<FileOffset>()>& logged_end);

// Removes the members of a file that nobody has open, if they are empty or it has been deleted. It is for one rank, and
// leaves them to a later drain if it fails.
void disband_if_idle(Job& job, const Route& route, BufferedFile& file);

// Frees log space by draining the oldest data on this node, of whichever file. False if it could free none.
bool make_room(Job& job);

}  // namespace pmembb
