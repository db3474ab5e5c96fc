#include "base/imports.hpp"

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <span>

#include "base/units.hpp"

namespace pmembb {
namespace {

uintptr_t page_of(uintptr_t address) { return round_down(address, sysconf(_SC_PAGESIZE)); }

struct Search {
  std::initializer_list<std::string_view> prefixes;
  std::vector<Import> found;
};

void search_object(const dl_phdr_info& object, Search& search) {
  const Elf64_Dyn* dynamic = nullptr;
  uintptr_t protected_first = 0;
  uintptr_t protected_end = 0;
  for (const Elf64_Phdr& part : std::span(object.dlpi_phdr, object.dlpi_phnum)) {
    const uintptr_t first = object.dlpi_addr + part.p_vaddr;
    if (part.p_type == PT_LOAD && reinterpret_cast<uintptr_t>(&search_object) - first < part.p_memsz) return;
    if (part.p_type == PT_DYNAMIC) dynamic = reinterpret_cast<const Elf64_Dyn*>(first);
    if (part.p_type != PT_GNU_RELRO) continue;
    protected_first = page_of(first);
    protected_end = page_of(first + part.p_memsz);
  }
  std::array<uintptr_t, DT_NUM> entries{};
  size_t relative = 0;  // So many relocations come first and name no symbol.
  for (; dynamic != nullptr && dynamic->d_tag != DT_NULL; ++dynamic) {
    if (dynamic->d_tag > 0 && dynamic->d_tag < DT_NUM) entries.at(dynamic->d_tag) = dynamic->d_un.d_val;
    if (dynamic->d_tag == DT_RELACOUNT) relative = dynamic->d_un.d_val;
  }
  // The loader makes these addresses absolute, except in an object whose dynamic section it cannot write.
  const auto address = [&](int tag) {
    return entries.at(tag) + (entries.at(tag) < object.dlpi_addr ? object.dlpi_addr : 0);
  };
  const auto relocations = [&](int tag, int size_tag) {
    return std::span(reinterpret_cast<const Elf64_Rela*>(address(tag)), entries.at(size_tag) / sizeof(Elf64_Rela));
  };
  for (const auto table : {relocations(DT_JMPREL, DT_PLTRELSZ), relocations(DT_RELA, DT_RELASZ).subspan(relative)}) {
    for (const Elf64_Rela& relocation : table) {
      const Elf64_Sym& symbol = reinterpret_cast<const Elf64_Sym*>(address(DT_SYMTAB))[ELF64_R_SYM(relocation.r_info)];
      const uintptr_t slot = object.dlpi_addr + relocation.r_offset;
      if (symbol.st_shndx != SHN_UNDEF || relocation.r_addend != 0) continue;
      const char* name = reinterpret_cast<const char*>(address(DT_STRTAB)) + symbol.st_name;
      const auto begins_it = [&](std::string_view prefix) {
        return std::strncmp(name, prefix.data(), prefix.size()) == 0;
      };
      if (std::ranges::none_of(search.prefixes, begins_it)) continue;
      search.found.push_back({name, reinterpret_cast<void**>(slot), slot >= protected_first && slot < protected_end});
    }
  }
}

}  // namespace

void Import::redirect(void* function) const {
  if (*slot == function) return;
  auto* page = reinterpret_cast<void*>(page_of(reinterpret_cast<uintptr_t>(slot)));
  if (read_only && mprotect(page, 1, PROT_READ | PROT_WRITE) != 0) return;
  // Another thread may be calling through the slot, and must then find all that the function needs.
  std::atomic_ref(*slot).store(function, std::memory_order_release);
  if (read_only) mprotect(page, 1, PROT_READ);
}

std::vector<Import> imports_of_other_objects(std::initializer_list<std::string_view> prefixes) {
  Search search{prefixes};
  dl_iterate_phdr(
      [](dl_phdr_info* object, size_t /*size*/, void* search) {
        search_object(*object, *static_cast<Search*>(search));
        return 0;
      },
      &search);
  return std::move(search.found);
}

uint64_t library_loads() {
  uint64_t loads = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* object, size_t /*size*/, void* loads) {
        *static_cast<uint64_t*>(loads) = object->dlpi_adds;
        return 1;
      },
      &loads);
  return loads;
}

}  // namespace pmembb
