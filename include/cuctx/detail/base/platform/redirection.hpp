// Changes which function a loaded library calls, or gives out, under a name.
#pragma once

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../strings.hpp"

CUCTX_DETAIL_COLD_BEGIN
namespace platform {

/// The protection of the page that holds `address`, as the loader left it; -1 if no binary holds it.
inline int protection_at(std::uintptr_t address) {
  struct search {
    std::uintptr_t address;
    int protection;
  } asked{address, -1};
  const auto look = [](dl_phdr_info* binary, std::size_t, void* given) {
    search& s = *static_cast<search*>(given);
    const auto page = static_cast<std::uintptr_t>(getpagesize());
    bool is_sealed = false;
    for (const ElfW(Phdr)* part = binary->dlpi_phdr; part != binary->dlpi_phdr + binary->dlpi_phnum; ++part) {
      const std::uintptr_t start = binary->dlpi_addr + part->p_vaddr;
      const std::uintptr_t end = start + part->p_memsz;
      if (part->p_type == PT_GNU_RELRO && s.address >= start / page * page && s.address < end / page * page)
        is_sealed = true;
      if (part->p_type == PT_LOAD && s.address >= start && s.address < end)
        s.protection = PROT_READ | ((part->p_flags & PF_W) != 0 ? PROT_WRITE : 0) |
                       ((part->p_flags & PF_X) != 0 ? PROT_EXEC : 0);
    }
    if (is_sealed) s.protection = PROT_READ;
    return s.protection >= 0 ? 1 : 0;
  };
  dl_iterate_phdr(look, &asked);
  return asked.protection;
}

inline bool overwrite(std::uintptr_t address, std::uintptr_t value) {
  const auto page = static_cast<std::uintptr_t>(getpagesize());
  void* start = reinterpret_cast<void*>(address / page * page);
  const int protection = protection_at(address);
  const bool is_sealed = (protection & PROT_WRITE) == 0;
  if (protection < 0 || (is_sealed && mprotect(start, page, protection | PROT_WRITE) != 0)) return false;
  __atomic_store_n(reinterpret_cast<std::uintptr_t*>(address), value, __ATOMIC_RELEASE);
  if (is_sealed) mprotect(start, page, protection);
  return true;
}

/// From now on, `library` calls `replacement` where it would call `name`. False if it has no such call.
template <class Function>
bool redirect_import(void* library, std::string_view name, Function* replacement) {
  link_map* map = nullptr;
  if (library == nullptr || dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&map)) != 0) return false;
  std::uintptr_t tags[DT_JMPREL + 1] = {};
  for (const ElfW(Dyn)* entry = map->l_ld; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag > 0 && entry->d_tag <= DT_JMPREL) tags[entry->d_tag] = entry->d_un.d_ptr;
  }
  // glibc has turned the offsets of these tables into addresses.
  if (tags[DT_PLTREL] != DT_RELA || tags[DT_JMPREL] < map->l_addr) return false;
  const auto* slots = reinterpret_cast<const Elf64_Rela*>(tags[DT_JMPREL]);
  const auto* symbols = reinterpret_cast<const Elf64_Sym*>(tags[DT_SYMTAB]);
  const auto* names = reinterpret_cast<const char*>(tags[DT_STRTAB]);
  const std::size_t count = tags[DT_PLTRELSZ] / sizeof *slots;
  for (const Elf64_Rela* slot = slots; slot != slots + count; ++slot) {
    if (name == names + symbols[ELF64_R_SYM(slot->r_info)].st_name)
      return overwrite(map->l_addr + slot->r_offset, reinterpret_cast<std::uintptr_t>(replacement));
  }
  return false;
}

/// From now on, whoever looks up the exported `function` by its name gets `replacement`.
template <class Function>
bool redirect_export(Function* function, Function* replacement) {
  Dl_info info{};
  void* entry = nullptr;
  void* address = reinterpret_cast<void*>(function);
  if (dladdr1(address, &info, &entry, RTLD_DL_SYMENT) == 0 || entry == nullptr || info.dli_saddr != address)
    return false;
  const Elf64_Addr& value = static_cast<const Elf64_Sym*>(entry)->st_value;
  return overwrite(
      reinterpret_cast<std::uintptr_t>(&value),
      value + (reinterpret_cast<std::uintptr_t>(replacement) - reinterpret_cast<std::uintptr_t>(address)));
}

/// The path of the binary that holds `code`; empty if none does.
inline const char* binary_holding(const void* code) {
  Dl_info info{};
  return dladdr(code, &info) != 0 && info.dli_fname != nullptr ? info.dli_fname : "";
}

}  // namespace platform
CUCTX_DETAIL_COLD_END
