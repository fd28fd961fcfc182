// What a module's machine code tells about a fault. Compressed modules aren't looked into.
#pragma once

#include "../base/source_text.hpp"
#include "../model/fit.hpp"
#include "elf.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// A device function has its frame folded into its kernel's, unless it may call itself. Only then does it
/// lower the stack pointer: IADD3 or VIADD of R1 and a negative constant, as sm_70 and later encode them.
inline bool lowers_stack_pointer(byte_range code) {
  std::uint32_t words[2] = {};
  for (std::uint64_t at = 0; at < 1024 && code.read(at, words); at += 16) {
    if ((words[0] == 0x01017810 || words[0] == 0x01017836) && words[1] >> 31U != 0) return true;
  }
  return false;
}

inline void find_recursion(const elf_file& cubin, binary_info& binary) {
  const elf_section* table = cubin.find(".symtab");
  if (table == nullptr) return;
  const byte_range symbols = cubin.content(".symtab");
  const byte_range names = cubin.content(table->link);
  int tries = 0;
  const auto add = [&](const std::string& symbol) {
    if (++tries <= 4096 && binary.recursive_kernels.size() < 1024)
      add_once(binary.recursive_kernels, readable_kernel(platform::demangled(symbol.c_str())));
  };
  elf_symbol symbol{};
  for (std::uint64_t at = 0; symbols.read(at, symbol); at += sizeof symbol) {
    // A kernel's own copy of a function is named `$kernel$function`.
    if ((symbol.info & 15U) != 2 || symbol.value == 0) continue;
    const std::string name = names.c_string(symbol.name);
    if (starts_with(name, "$") &&
        lowers_stack_pointer(cubin.content(symbol.section).part(symbol.value, symbol.size))) {
      add(name.substr(1, name.find('$', 1) - 1));
    }
  }
  // Before CUDA 13, and after device linking, the least stack size of such a kernel is given as -1.
  const byte_range attributes = cubin.content(".nv.info");
  std::uint32_t attribute[3] = {};
  for (std::uint64_t at = 0; attributes.read(at, attribute);
       at += 4 + ((attribute[0] & 255U) == 4 ? attribute[0] >> 16U : 0)) {
    if (attribute[0] == 0x00081204 && attribute[2] == ~0U &&
        symbols.read(attribute[1] * sizeof symbol, symbol) && (symbol.other & 0x10U) != 0) {
      add(names.c_string(symbol.name));
    }
  }
}

inline void inspect_cubin(byte_range bytes, int arch, binary_info& binary) {
  const std::string whole = bytes.text(0, bytes.size() < (16U << 20U) ? bytes.size() : 0);
  const elf_file cubin{byte_range(whole)};
  if (cubin.error() != nullptr) return;
  find_recursion(cubin, binary);
  if (binary.arch_specific_text.empty()) {
    binary.arch_specific_text = arch_specific_word(cubin.content(".nv.global.init").text(0, 1 << 20), arch);
  }
}

/// What a kernel's machine code can do.
struct kernel_search {
  std::string_view kernel;
  bool found = false;
  bool may_assert = false;
  bool uses_shared = false;

  bool is_free_of_assertions() const { return found && !may_assert; }
};

/// By the low 9 bits of LDS, STS, ATOMS and LDGSTS. A debug build uses generic accesses, which don't tell.
inline bool accesses_shared(byte_range code) {
  std::uint32_t word = 0;
  for (std::uint64_t at = 0; code.read(at, word); at += 16) {
    const std::uint32_t operation = word & 0x1ffU;
    if (operation == 0x184 || operation == 0x188 || operation == 0x18c || operation == 0x1ae) return true;
  }
  return false;
}

/// An assertion is a call of the driver's, which the kernel's attributes list. A function that wasn't folded
/// into its kernel might be called from any.
inline void search_cubin(byte_range bytes, kernel_search& search) {
  const std::string whole = bytes.text(0, bytes.size() < (16U << 20U) ? bytes.size() : 0);
  const elf_file cubin{byte_range(whole)};
  const std::string own_section = words(".nv.info.{}", search.kernel);
  const elf_section* table = cubin.error() == nullptr ? cubin.find(".symtab") : nullptr;
  if (table == nullptr || cubin.find(own_section) == nullptr) return;
  search.found = true;
  search.uses_shared = search.uses_shared || accesses_shared(cubin.content(words(".text.{}", search.kernel)));
  const byte_range symbols = cubin.content(".symtab");
  const byte_range names = cubin.content(table->link);
  bool asserts = false;
  bool calls = false;
  elf_symbol symbol{};
  for (std::uint64_t at = 0; symbols.read(at, symbol); at += sizeof symbol) {
    const std::string name = names.text(symbol.name, 8);
    asserts = asserts || name == "__assert";
    calls = calls || ((symbol.info & 15U) == 2 && (symbol.other & 0x10U) == 0 && symbol.section != 0 &&
                      !starts_with(name, "$"));
  }
  const byte_range attributes = cubin.content(own_section);
  std::uint32_t head = 0;
  for (std::uint64_t at = 0; attributes.read(at, head); at += 4 + ((head & 255U) == 4 ? head >> 16U : 0)) {
    constexpr std::uint32_t externs = 0x0f, system_calls = 0x46;
    calls = calls || (head >> 8U & 255U) == externs || (head >> 8U & 255U) == system_calls;
  }
  search.may_assert = search.may_assert || (asserts && calls);
}

/// The toolkit that made it; 0 if it doesn't say.
inline int cubin_toolkit(byte_range bytes) {
  const elf_file cubin(bytes);
  if (cubin.error() != nullptr) return 0;
  // The older format has no note, and 121 as its version for CUDA 12.1.
  if (const std::uint32_t version = cubin.header().version; version >= 80 && version < 130)
    return static_cast<int>(version / 10 * 1000 + version % 10 * 10);
  return leading_version(text_after(cubin.content(".note.nv.tkinfo").text(0, 4096), "release "));
}

CUCTX_DETAIL_COLD_END
