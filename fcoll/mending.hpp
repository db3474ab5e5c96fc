#pragma once

#include "fcoll/holders.hpp"

// Making a file's members whole again, after nodes have been lost or records damaged.
namespace pmembb {

enum class Mending {
  kRepair,   // Only gives damaged records their right bytes.
  kInherit,  // Also adopts the logs, all at once. From then on no other job can give any up.
  // For an operator. Also gives up the members that are out of reach, and rebuilds their records on the others.
  kRebuild,
  kRestore,  // For a program. Also takes in spare nodes, and covers everything with parity again.
};

struct Mended {
  uint64_t bytes = 0;    // That have been rebuilt or repaired.
  bool restored = true;  // With kRestore: the sets cover as many losses as they are meant to.
};

// The agents do the work. It can be killed at any point, and run again. Throws if acknowledged records are lost for
// good.
Mended mend(Holders& holders, BufferedFile& file, Mending goal);

// Whether `failure` was due to damage that parity has now repaired. The caller holds no drain lock.
bool repair_after(const Error& failure, Holders& holders, BufferedFile& file);

// The error for a file that has lost more members than parity covers. It asks `nodes` what those held.
Error too_many_losses(Holders& holders, const Route& route, BufferedFile& file, std::span<const uint32_t> nodes,
                      const Census& census, const Marks& marks);

}  // namespace pmembb
