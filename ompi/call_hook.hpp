#pragma once

// Hears of the program's MPI calls that no component gets to see: MPI_Abort, a barrier of one rank, one-sided
// communication, and collectives that a network offloads. It redirects the slots through which the loaded programs and
// libraries call them, behind any profiling library. A process that logs no burst is never touched.
namespace pmembb::call_hook {

// From now on, those calls run `before` first. All but the first two matter only `between_nodes`. Calling this again
// covers the libraries that have been loaded since, and is cheap if there are none. Not thread-safe.
void install(void (*before)(), bool between_nodes);

}  // namespace pmembb::call_hook
