// Turns a record back into the plain data of a report.
#pragma once

#include "../record/scopes.hpp"
#include "device.hpp"
#include "items.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// Names cuBLAS's `transa` and its kin.
inline void label_operations(std::vector<argument_info>& arguments) {
  for (argument_info& argument : arguments) {
    named_value& value = argument.value;
    if (starts_with(value.name, "trans") && value.bits < 3)
      value.text = std::string("CUBLAS_OP_") + "NTC"[value.bits];
  }
}

/// Remembers how it split each site's text, since a history repeats a few sites many times.
class decoder {
 public:
  void decode(const record_head& head, std::string_view payload, launch_info& launch) {
    launch.kind = head.kind;
    launch.file = file_part(head.where->text());
    launch.line = head.line;
    launch.expression = source_part(head.where->text());
    launch.device = head.device;
    launch.stream = head.stream;
    launch.thread = head.thread;
    launch.order = head.order;
    launch.launch_mode = head.launch_mode;
    std::memcpy(launch.grid, head.shape.grid.size, sizeof launch.grid);
    std::memcpy(launch.block, head.shape.block.size, sizeof launch.block);
    std::memcpy(launch.cluster, head.shape.cluster.size, sizeof launch.cluster);
    launch.shared_bytes = head.shape.shared_bytes;
    launch.cooperative = (head.shape.flags & launch_shape::cooperative) != 0;
    launch.dependent = (head.shape.flags & launch_shape::dependent) != 0;
    // Launches tend to be alike, and a full history's report is mostly the cost of its memory.
    launch.arguments.reserve(last_counts_[0]);
    launch.tensors.reserve(last_counts_[1]);
    launch.scopes.reserve(last_counts_[2]);
    if (head.kernel != nullptr) launch.kernel = head.kernel->name;
    const bool sees_arguments = sections(payload, head.where, launch);
    // They are those of one of its kernels.
    if (head.kind == launch_kind::expression && !head.is_library) launch.arguments.clear();
    if (head.kernel != nullptr && contains(head.kernel->symbol, "Ul") &&
        !head.kernel->has_only_device_lambdas) {
      // CUCTX_LAUNCH knows the type of a closure that is itself an argument.
      const bool is_typed = !file_part(head.where->text()).empty() && !contains(launch.expression, "<<<");
      for (argument_info& argument : launch.arguments)
        argument.may_hold_own_copy = !(is_typed && argument.is_closure);
    }
    if (head.is_library) label_operations(launch.arguments);
    last_counts_[0] = launch.arguments.size();
    last_counts_[1] = launch.tensors.size();
    last_counts_[2] = launch.scopes.size();
    if (head.kernel != nullptr) set_attributes(launch, head.kernel->attributes);
    if (!launch.kernel.empty()) return;
    launch.kernel = head.kind == launch_kind::kernel ? kernel_in_source(launch.expression, sees_arguments)
                                                     : std::string_view(launch.expression);
  }

  /// True if the arguments are among them.
  bool sections(std::string_view payload, const site* where, launch_info& launch) {
    bool has_arguments = false;
    for (section_head head; !payload.empty();) {
      const std::string_view body = take_section(payload, head).substr(sizeof head);
      if (head.kind == section::scope) scope(body, head.cut, launch.scopes.emplace_back());
      if (head.kind == section::scopes_cut) launch.scopes_cut = static_cast<int>(head.cut);
      if (head.kind == section::stack) stack(body, launch);
      if (head.kind != section::arguments) continue;
      items(body, head.cut, where, 2, launch.arguments, launch.tensors);
      launch.arguments_cut = static_cast<int>(head.cut);
      has_arguments = true;
    }
    return has_arguments;
  }

 private:
  struct split_site {
    const site* where = nullptr;
    std::size_t count = 0;
    std::vector<std::string_view> parts;
  };

  static void stack(std::string_view bytes, launch_info& launch) {
    kept_stack kept{};
    bytes.copy(reinterpret_cast<char*>(&kept) + sizeof kept.head, bytes.size());
    attempt([&] { kept.keeper->describe(kept, launch); });
  }

  /// Of `<<<>>>`, the arguments after two blanks, as CUCTX_LAUNCH has them after the kernel and its shape.
  static std::vector<std::string_view> names_in(std::string_view source, std::size_t skipped,
                                                std::size_t count) {
    if (skipped != 2 || !contains(source, "<<<")) return names_of_values(source, count);
    const std::size_t open = source.find('(', source.rfind(">>>"));
    if (open == std::string_view::npos) return {};
    std::vector<std::string_view> names(2);
    for (const std::string_view name :
         names_of_values(source.substr(open + 1, closing_parenthesis(source, open) - open - 1),
                         count != unknown_count ? count - 2 : count))
      names.push_back(name);
    return names;
  }

  void scope(std::string_view bytes, std::uint32_t cut, scope_info& scope) {
    wire_reader in(bytes);
    const auto head = in.read<scope_head>();
    scope.file = file_part(head.where->text());
    scope.line = static_cast<int>(head.line);
    scope.items_cut = static_cast<int>(cut);
    in.read<item>();
    scope.name = in.text();
    scratch_.clear();
    items(in.bytes(bytes.size()), cut, head.where, 1, scratch_, scope.tensors);
    for (argument_info& argument : scratch_) {
      if (argument.tensor < 0) scope.values.push_back(std::move(argument.value));
    }
  }

  /// The first `skipped` expressions of the site's text aren't items. Both vectors must be empty.
  void items(std::string_view bytes, std::uint32_t cut, const site* where, std::size_t skipped,
             std::vector<argument_info>& arguments, std::vector<tensor_info>& tensors) {
    if (bytes.empty()) return;
    split_site& known = sites_[reinterpret_cast<std::uintptr_t>(where) / 16 % 61];
    // The split depends on the number of items, so a site's first record is read twice.
    for (;;) {
      const std::size_t named = known.parts.size() > skipped ? known.parts.size() - skipped : 0;
      const std::size_t places = read_items(wire_reader(bytes), named != 0 ? &known.parts[skipped] : nullptr,
                                            named, arguments, tensors);
      const std::size_t count = cut == 0 ? skipped + places : unknown_count;
      if (known.where == where && known.count == count) return;
      known = {where, count, names_in(source_part(where->text()), skipped, count)};
      arguments.clear();
      tensors.clear();
    }
  }

  split_site sites_[61];
  std::size_t last_counts_[3] = {};
  std::vector<argument_info> scratch_;
};

CUCTX_DETAIL_COLD_END
