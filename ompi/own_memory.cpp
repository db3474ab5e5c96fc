#include "ompi/own_memory.hpp"

#include <link.h>

#include <algorithm>
#include <cinttypes>
#include <fstream>
#include <span>
#include <string>

namespace pmembb {

OwnMemory OwnMemory::find() {
  OwnMemory own;
  std::ifstream mappings("/proc/self/maps");
  for (std::string line; std::getline(mappings, line);) {
    uintptr_t first = 0;
    uintptr_t end = 0;
    int name = 0;
    if (std::sscanf(line.c_str(), "%" SCNxPTR "-%" SCNxPTR " %*s %*s %*s %*s %n", &first, &end, &name) != 2) continue;
    if (line.substr(name) == "[stack]") own.stack_ = {first, end - first};
    if (line.substr(name) == "[heap]") own.heap_first_ = std::min(own.heap_first_, first);
  }
  const auto note_statics = [](dl_phdr_info* program, size_t /*size*/, void* statics) {
    Range& largest = *static_cast<Range*>(statics);
    for (const auto& segment : std::span(program->dlpi_phdr, program->dlpi_phnum)) {
      if (segment.p_type == PT_LOAD && (segment.p_flags & PF_W) != 0 && segment.p_memsz > largest.size)
        largest = {program->dlpi_addr + segment.p_vaddr, segment.p_memsz};
    }
    return 1;  // The program comes first, and libraries can be unloaded.
  };
  dl_iterate_phdr(note_statics, &own.statics_);
  return own;
}

}  // namespace pmembb
