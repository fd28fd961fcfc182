// Reads one device's fault from a dump.
#pragma once

#include "../../model/dumped_fault.hpp"
#include "culprit.hpp"
#include "origins.hpp"
#include "source.hpp"

CUCTX_DETAIL_COLD_BEGIN

class fault_reader {
 public:
  /// Source files that were written after `known_since` may have changed since they were compiled.
  fault_reader(byte_range bytes, address_map& map, std::int64_t known_since)
      : dump_(bytes), modules_(dump_.module_images()), map_(map), known_since_(known_since) {}

  /// Of the device on that PCI bus. Devices in different domains may share one, and then none is read.
  std::optional<dumped_fault> read(std::uint32_t bus) {
    int found = 0;
    for (const auto& device : dump_.rows<dumped_device>(dump_part::devices)) {
      if (device.bus != bus) continue;
      stop_search search(dump_, modules_, device);
      if (search.stops.empty()) continue;
      if (++found > 1) return {};
      stops_.swap(search.stops);
      arch_ = search.arch();
      grids_ = dump_.rows<dumped_grid>(dump_part::grids, device.at);
      contexts_ = dump_.rows<dumped_context>(dump_part::contexts, device.at);
    }
    if (found == 0) return {};
    choose();
    return describe();
  }

 private:
  static constexpr std::size_t most_examined = 64;
  static constexpr std::size_t most_calls = 8;

  struct examined {
    stop at;
    loaded_code code;
    instruction faulting{};  // All zero if it isn't known.
    culprit who;
    const row_of_dump<dumped_grid>* grid = nullptr;  // Only if the warp is the one.
    std::vector<std::uint64_t> returns;
  };

  const control_flow& flow_of(const loaded_code& code) {
    if (!flow_ || flow_start_ != code.start) flow_.emplace(code.bytes, arch_);
    flow_start_ = code.start;
    return *flow_;
  }

  static bool overflows_stack(const examined& e) {
    return e.at.exception == exception_code::out_of_range &&
           e.faulting.is({op::load_local, op::store_local}) &&
           addressing_of(e.faulting).base == reg::stack_pointer;
  }

  static bool is_of_access(std::uint32_t exception) {
    using namespace exception_code;
    return exception != assertion && exception != trap && exception != thread_stack &&
           exception != warp_stack && exception != hardware_stack && exception != illegal_instruction &&
           exception != invalid_pc;
  }

  examined examine(const stop& at) {
    examined e{at, modules_.code_at(at.pc), {{}, arch_}, {}, nullptr, {}};
    if (instruction::is_known_for(arch_)) e.code.bytes.read(at.pc - e.code.start, e.faulting.words);
    if (overflows_stack(e)) e.at.exception = exception_code::warp_stack;
    if (e.faulting.access_bytes() != 0) e.who.space = addressing_of(e.faulting).space;
    for (const auto& grid : grids_) e.grid = at.has_warp && grid.id == at.block.grid ? &grid : e.grid;
    if (e.grid == nullptr) return e;
    dumped_context context{};
    for (const dumped_context& one : contexts_) context = one.id == e.grid->context ? one : context;
    culprit_search search(dump_, map_, e.at, *e.grid, context);
    const std::size_t access = (at.pc - e.code.start) / instruction::bytes;
    if (e.code.is_kernel() && !e.code.holds(e.grid->entry)) {
      // The warp is another kernel's.
    } else if (!is_of_access(e.at.exception)) {
      e.who = search.among_active();
    } else if (e.faulting.access_bytes() != 0 && access < flow_of(e.code).size()) {
      e.who = search.by_address(flow_of(e.code), e.code.start, access);
    } else {
      e.who.is_warp = e.faulting.awaits_answer();
      e.who.has_same_calls = false;
    }
    e.returns = search.calls_of(e.who);
    if (!e.who.is_warp) e.grid = nullptr;
    return e;
  }

  /// The first of those that tell the most. But a kernel whose warps are gone came before one whose are
  /// there.
  void choose() {
    chosen_ = examine(stops_[0]);
    for (std::size_t i = 1; i < stops_.size() && i < most_examined && chosen_.who.weight() < 4; ++i) {
      const examined other = examine(stops_[i]);
      if (other.who.weight() > chosen_.who.weight()) chosen_ = other;
    }
    const stop& last = stops_.back();
    const loaded_code earlier = modules_.code_at(last.pc);
    if (!last.has_warp && chosen_.grid != nullptr && earlier.is_kernel() &&
        !earlier.holds(chosen_.grid->entry))
      chosen_ = examine(last);
    std::size_t alike = 0;
    for (const stop& other : stops_) alike += other.pc == chosen_.at.pc ? 1 : 0;
    chosen_.who.has_others = chosen_.who.has_others || alike > 1;
  }

  dumped_fault describe() {
    dumped_fault fault;
    site_info& site = fault.site;
    const exception_meaning meaning = meaning_of_exception(chosen_.at.exception);
    site.exception = meaning.name;
    fault.status = meaning.status;
    const loaded_code& code = chosen_.code;
    const loaded_code kernel = code.is_kernel()          ? code
                               : chosen_.grid != nullptr ? modules_.code_at(chosen_.grid->entry)
                                                         : loaded_code();
    fault.symbol = kernel.symbol();
    site.kernel = readable_symbol(fault.symbol);
    if (code.module != nullptr) site.offset = chosen_.at.pc - code.start;
    if (code.start != kernel.start) site.function = readable_symbol(code.symbol());
    const parameter_layout declared(kernel);
    if (chosen_.grid != nullptr) add_launch(fault, declared);
    if (chosen_.grid == nullptr) fault.may_be_from_device = code.module_launches_kernels();
    if (is_of_access(chosen_.at.exception) && chosen_.faulting.access_bytes() != 0) add_access(fault);
    if (site.access && site.access->space == memory_space::global && code.start == kernel.start)
      add_origins(fault, declared);
    add_lines(site);
    return fault;
  }

  /// Separate compilation puts a mark before the symbol of a static function.
  static std::string readable_symbol(const std::string& symbol) {
    const std::size_t own = starts_with(symbol, "__nv_static_") ? symbol.find("_Z") : 0;
    return readable_kernel(platform::demangled(symbol.c_str() + (own < symbol.size() ? own : 0)));
  }

  byte_range parameters() {
    return chosen_.grid != nullptr ? dump_.content(dump_part::parameters, chosen_.grid->at) : byte_range();
  }

  void add_launch(dumped_fault& fault, const parameter_layout& declared) {
    const dumped_grid& grid = *chosen_.grid;
    site_info& site = fault.site;
    fault.knows_launch = site.has_block = true;
    fault.may_be_from_device = grid.is_from_device != 0;
    site.has_thread = chosen_.who.thread.has_value();
    site.has_other_threads = chosen_.who.has_others;
    for (int axis = 0; axis < 3; ++axis) {
      fault.grid[axis] = grid.grid[axis];
      fault.block[axis] = grid.block[axis];
      site.block[axis] = chosen_.at.block.index[axis];
      if (chosen_.who.thread) site.thread[axis] = chosen_.who.thread->index[axis];
    }
    for (const parameter_layout::parameter& one : declared.all)
      fault.parameters.push_back(
          {static_cast<int>(one.place), parameters().part(one.offset, one.bytes).text(0, 256)});
    fault.shared_start = arch_ >= 90 ? 1024 : 0;
    fault.shared_end = chosen_.at.warp.shared_bytes;
  }

  void add_access(dumped_fault& fault) const {
    const instruction& i = chosen_.faulting;
    const culprit& who = chosen_.who;
    access_info& access = fault.site.access.emplace();
    access.kind = i.is_atomic()  ? access_info::type::atomic
                  : i.is_store() ? access_info::type::write
                                 : access_info::type::read;
    access.bytes = i.access_bytes();
    access.space = who.space;
    if (addressing_of(i).is_generic && !who.address &&
        chosen_.at.exception != exception_code::illegal_address)
      access.space = memory_space::unknown;
    // A copy to shared memory has two ends, and only that one can be out of range.
    if (i.code() == op::copy_to_shared && chosen_.at.exception == exception_code::out_of_range &&
        !who.address) {
      access.kind = access_info::type::write;
      access.space = memory_space::shared;
    }
    // A local address is a place in a window that the program never sees.
    if (access.space != memory_space::local)
      (who.is_later_pass ? fault.later_address : access.address) = who.address;
  }

  void add_origins(dumped_fault& fault, const parameter_layout& declared) {
    const control_flow& flow = flow_of(chosen_.code);
    const std::size_t access = *fault.site.offset / instruction::bytes;
    if (access >= flow.size()) return;
    const origin_search search(flow, access, addressing_of(chosen_.faulting).base);
    for (const std::uint32_t in_bank : search.offsets) {
      const std::uint32_t offset = in_bank - declared.start;
      for (const parameter_layout::parameter& one : declared.all) {
        if (offset - one.offset >= one.bytes || fault.origins.size() == 16) continue;
        fault.origins.push_back({static_cast<int>(one.place), one.bytes == 8, {}, {}});
        if (std::uint64_t value = 0; parameters().read(offset, value)) fault.origins.back().value = value;
      }
    }
  }

  void add_lines(site_info& site) {
    std::vector<source_line_at> lines = chosen_.code.lines_at(chosen_.at.pc);
    std::size_t inlined = lines.size();
    for (std::size_t i = 0; i < chosen_.returns.size() && i < most_calls; ++i) {
      const std::uint64_t call = chosen_.returns[i] - instruction::bytes;
      for (source_line_at& line : modules_.code_at(call).lines_at(call)) lines.push_back(std::move(line));
      // CUDA's own functions, such as an atomic's under -G, have no lines, so their call is the site.
      if (inlined == 0 && (chosen_.code.module == nullptr || starts_with(chosen_.code.symbol(), "__")))
        inlined = lines.size();
    }
    bool has_text = false;
    for (std::size_t i = 0; i < lines.size(); ++i) {
      frame_info frame;
      frame.file = lines[i].file;
      frame.line = lines[i].line;
      if (!has_text && !is_of_toolkit(frame.file))
        frame.source = text_of(lines[i], known_since_), has_text = true;
      if (i != 0 || inlined == 0) {
        (i < inlined ? site.inlined_at : site.called_from).push_back(frame);
      } else {
        site.file = frame.file, site.line = frame.line, site.source = frame.source;
      }
    }
  }

  core_dump dump_;
  loaded_modules modules_;
  address_map& map_;
  std::int64_t known_since_;
  int arch_ = 0;
  std::vector<stop> stops_;
  std::vector<row_of_dump<dumped_grid>> grids_;
  std::vector<row_of_dump<dumped_context>> contexts_;
  std::optional<control_flow> flow_;
  std::uint64_t flow_start_ = 0;
  examined chosen_;
};

CUCTX_DETAIL_COLD_END
