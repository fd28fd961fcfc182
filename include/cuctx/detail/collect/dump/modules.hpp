// The loaded code in a dump, by address.
#pragma once

#include "../../base/source_text.hpp"
#include "lines.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// A kernel with the functions that were folded into its section, or a function that has its own.
struct loaded_code {
  const elf_file* module = nullptr;  ///< Null if the address is in none.
  std::size_t section = 0;
  std::uint64_t start = 0;
  byte_range bytes;

  bool holds(std::uint64_t address) const { return address - start < bytes.size(); }

  std::string symbol() const {
    return module != nullptr ? std::string(text_after(module->name_of(section), ".text.")) : "";
  }

  bool is_kernel() const {
    if (module == nullptr) return false;
    const byte_range symbols = module->content(".symtab");
    elf_symbol one{};
    for (std::uint64_t at = 0; symbols.read(at, one); at += sizeof one) {
      if (one.section == section && (one.info & 15U) == 2 && (one.other & 0x10U) != 0) return true;
    }
    return false;
  }

  bool module_launches_kernels() const {
    const byte_range names = module != nullptr ? module->content(".strtab") : byte_range();
    return contains(names.text(0, names.size()), "LaunchDevice");
  }

  std::vector<source_line_at> lines_at(std::uint64_t address) const {
    if (module == nullptr) return {};
    const byte_range table = module->content(".debug_line");
    return lines_in_table(table.text(0, table.size()), address);
  }
};

class loaded_modules {
 public:
  explicit loaded_modules(const std::vector<byte_range>& images) {
    for (const byte_range& image : images) modules_.emplace_back(image);
  }

  loaded_code code_at(std::uint64_t address) {
    // Neighbouring warps run the same code.
    if (last_.holds(address)) return last_;
    constexpr std::uint64_t executable = 4;
    for (const elf_file& module : modules_) {
      for (std::size_t i = 0; module.error() == nullptr && i < module.sections().size(); ++i) {
        const elf_section& section = module.sections()[i];
        if ((section.flags & executable) == 0 || section.address == 0) continue;
        const loaded_code code{&module, i, section.address, module.content(i)};
        if (code.holds(address)) return last_ = code;
      }
    }
    return {};
  }

 private:
  std::vector<elf_file> modules_;
  loaded_code last_;
};

/// Where a kernel finds its parameters in constant bank 0.
class parameter_layout {
 public:
  struct parameter {
    std::uint32_t place, offset, bytes;
  };

  explicit parameter_layout(const loaded_code& kernel) {
    if (kernel.module == nullptr) return;
    // An attribute has a format, a kind and a size, in 1, 1 and 2 bytes.
    constexpr std::uint32_t of_bank = 0x00080a04, of_parameter = 0x000c1704;
    const byte_range attributes = kernel.module->content(".nv.info." + kernel.symbol());
    std::uint32_t head = 0;
    for (std::uint64_t at = 0; attributes.read(at, head); at += 4 + ((head & 255U) == 4 ? head >> 16U : 0)) {
      std::uint32_t body[2] = {};
      if (head == of_bank && attributes.read(at + 8, body[0])) start = body[0] & 0xffffU;
      if (head == of_parameter && attributes.read(at + 8, body))
        all.push_back({body[0] & 0xffffU, body[0] >> 16U, body[1] >> 18U});
    }
  }

  std::uint32_t start = 0;
  std::vector<parameter> all;
};

CUCTX_DETAIL_COLD_END
