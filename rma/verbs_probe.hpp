#pragma once

#include <span>
#include <string>

namespace pmembb {

struct VerbsProbe {
  std::string nic;      // The first RDMA device with an active port. Empty if there is none.
  std::string problem;  // Why it cannot register the memory. Empty if it can.
};

// Asks libibverbs, which fails cleanly where making a window over the same memory would crash.
VerbsProbe probe_verbs(std::span<std::byte> memory);

}  // namespace pmembb
