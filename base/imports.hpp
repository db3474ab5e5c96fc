#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <vector>

namespace pmembb {

// A slot that the dynamic loader fills with a function's address, for one loaded program or library to call through.
struct Import {
  const char* symbol;
  void** slot;
  bool read_only;  // The loader has protected it since.

  // Leaves a slot as it is if the system forbids changing it.
  void redirect(void* function) const;
};

// The imports whose names begin with one of `prefixes`, of every loaded object but the one that this code is in.
std::vector<Import> imports_of_other_objects(std::initializer_list<std::string_view> prefixes);

// Changes whenever a library is loaded.
uint64_t library_loads();

}  // namespace pmembb
