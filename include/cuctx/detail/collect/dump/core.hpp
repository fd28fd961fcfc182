// The tables of the driver's dump, as NVIDIA's cudacoredump.h describes them. It is an ELF file in which each
// section belongs to one row of another.
#pragma once

#include "../elf.hpp"

CUCTX_DETAIL_COLD_BEGIN

enum class dump_part : std::uint32_t {
  registers = 0x80000005,
  module_image = 0x80000007,
  calls,
  devices,
  contexts,
  multiprocessors,
  grids,
  blocks,
  warps,
  threads,
  predicates = 0x80000011,
  parameters,
  uniform_registers,
  uniform_predicates,
};

// Rows grow from one driver to the next. What an older one lacks reads as 0.
struct dumped_device {
  std::uint64_t names[3];
  std::uint32_t index, bus, counts[6], major, minor;
};
struct dumped_context {
  std::uint64_t id, shared_window, local_window;
};
struct dumped_multiprocessor {
  std::uint32_t id, unused, exception, has_error_pc;
  std::uint64_t error_pc;
};
struct dumped_grid {
  std::uint64_t id, context, function, entry, module, parent, parameters_at;
  std::uint32_t type, is_from_device, status, registers, grid[3], block[3], unused[2], cluster[3];
};
struct dumped_block {
  std::uint64_t grid;
  std::uint32_t index[3];
};
struct dumped_warp {
  std::uint64_t error_pc;
  std::uint32_t id, valid, active, is_broken, has_error_pc, unused[3], shared_bytes;
};
struct dumped_thread {
  std::uint64_t pc, offset;
  std::uint32_t lane, index[3], exception;
};
struct dumped_call {
  std::uint64_t offset, return_address;
};

/// A row, by the section of its table.
struct dump_row {
  std::uint32_t section = 0;
  std::uint32_t index = 0;
};

template <class Row>
struct row_of_dump : Row {
  dump_row at;
};

class core_dump {
 public:
  /// A dump has several sections for each thread of the GPU.
  explicit core_dump(byte_range bytes) : file_(bytes, 1 << 24), budget_(bytes.size()) {
    if (!is_whole()) return;
    const std::vector<elf_section>& sections = file_.sections();
    first_child_.resize(sections.size());
    next_sibling_.resize(sections.size());
    for (auto i = static_cast<std::uint32_t>(sections.size()); i-- > 1;) {
      if (sections[i].link < sections.size())
        next_sibling_[i] = std::exchange(first_child_[sections[i].link], i);
    }
  }

  bool is_whole() const {
    return file_.error() == nullptr && file_.header().machine == elf_file::cuda_machine;
  }

  /// The table of devices belongs to the default row.
  template <class Row>
  std::vector<row_of_dump<Row>> rows(dump_part part, dump_row owner = {}) {
    std::vector<row_of_dump<Row>> all;
    const std::uint32_t section = find(part, owner);
    const byte_range table = file_.content(section);
    const std::uint64_t step = section != 0 ? file_.sections()[section].entry_bytes : 0;
    if (step < 16 || !spend(table.size())) return all;
    for (std::uint32_t index = 0; index < table.size() / step; ++index) {
      Row row{};
      table.read(index * step, &row, step < sizeof row ? step : sizeof row);
      all.push_back({row, {section, index}});
    }
    return all;
  }

  byte_range content(dump_part part, dump_row owner) {
    const std::uint32_t section = find(part, owner);
    return section != 0 ? file_.content(section) : byte_range();
  }

  /// Of all contexts: their code lies at different addresses.
  std::vector<byte_range> module_images() {
    std::vector<byte_range> all;
    for (std::size_t i = 0; i < first_child_.size(); ++i) {
      if (is(i, dump_part::module_image) && spend(file_.content(i).size())) all.push_back(file_.content(i));
    }
    return all;
  }

 private:
  bool is(std::size_t section, dump_part part) const {
    return file_.sections()[section].type == static_cast<std::uint32_t>(part);
  }

  /// Sections that overlap must not multiply the work. A sound dump is read less than this often.
  bool spend(std::uint64_t bytes) {
    constexpr std::uint64_t most_passes = 64;
    return (spent_ += bytes) / most_passes <= budget_;
  }

  std::uint32_t find(dump_part part, dump_row owner) {
    if (owner.section >= first_child_.size()) return 0;
    std::uint32_t section = first_child_[owner.section];
    for (; section != 0 && spend(1); section = next_sibling_[section]) {
      if (is(section, part) && file_.sections()[section].info == owner.index) return section;
    }
    return 0;
  }

  elf_file file_;
  std::uint64_t budget_;
  std::uint64_t spent_ = 0;
  std::vector<std::uint32_t> first_child_;
  std::vector<std::uint32_t> next_sibling_;
};

CUCTX_DETAIL_COLD_END
