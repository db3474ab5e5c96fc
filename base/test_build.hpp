#pragma once

// The simulation compiles the product a second time, as a test build. In any other build these cost nothing.
namespace pmembb {

#ifdef PMEMBB_TEST_BUILD
inline constexpr bool kTestBuild = true;
#else
inline constexpr bool kTestBuild = false;
#endif

// The simulation defines these. Before each access to a word that processes share, it may run another process or kill
// this one.
void before_shared_load();
void before_shared_store();
[[noreturn]] void invariant_broken(int number);

}  // namespace pmembb
