#pragma once

#include "fcoll/agent_link.hpp"

namespace pmembb {

// The work of a job's agent on one node. It finishes the bursts that the ranks cannot, drains behind the program, and
// answers other nodes on `channel_listener`. It returns once the job has ended.
void run_agent(const AgentSetup& setup, Descriptor channel_listener);

}  // namespace pmembb
