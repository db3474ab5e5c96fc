// A preloaded library for machines with one emulated core. Ranks that wait in MPI sleep, instead of taking turns with
// the kernel's threads that they are waiting for.

#include <sched.h>
#include <unistd.h>

extern "C" int sched_yield() noexcept { return usleep(1000), 0; }
