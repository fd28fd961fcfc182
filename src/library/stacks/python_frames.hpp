// Walks the frames of one thread, in either kind of memory of python_memory.hpp.
#pragma once

#include <cstddef>
#include <cstdint>

#include "python_interpreter.hpp"
#include "python_places.hpp"
#include "python_stack.hpp"
#include "python_store.hpp"

namespace library {

inline void clear(python_stack& stack) {
  stack.count = stack.cut = 0;
  stack.is_full = false;
  stack.modules = {};
}

template <class Memory>
class python_frames {
 public:
  /// Each interpreter numbers its code objects itself, so versions are only used in the main one.
  python_frames(const python_interpreter& python, std::uintptr_t innermost, bool is_main_interpreter)
      : python_(python),
        next_(innermost),
        is_main_interpreter_(is_main_interpreter),
        uses_versions_(is_main_interpreter && python.layout.code.version != 0) {}

  /// Goes outward to the next frame that a traceback would show.
  bool advance() {
    while (next_ != 0 && steps_++ < most_steps) {
      frame_ = next_;
      const bool is_shown = enter(frame_);
      if (memory_.has_failed()) return false;
      if (is_shown) return true;
    }
    return false;
  }

  /// Of the frame that `advance` has reached. The views last until the next call.
  bool read_source(python_source& into) {
    const auto& fields = python_.layout.code;
    into.address = code_;
    into.first_line = read<int>(code_ + fields.first_line);
    into.version = uses_versions_ ? read<std::uint32_t>(code_ + fields.version) : 0;
    const std::uintptr_t file = pointer(code_ + fields.file), function = pointer(code_ + fields.function),
                         table = pointer(code_ + fields.line_table);
    return read_string(file, into.file, file_) && read_string(function, into.function, function_) &&
           read_bytes(table, into.line_table, table_) && !memory_.has_failed();
  }

  /// All the frames that are left, or none: a part of a stack would pass for another stack.
  void read_stack(python_stack& into) {
    clear(into);
    std::size_t count = 0, cut = 0;
    for (python_source source; count < python_stack::most && advance();) {
      if (!read_source(source)) return;
      const python_place* const place = find_python_place(python_.layout.minor, source, instruction_);
      into.is_full = place == nullptr;
      if (into.is_full) return;
      into.places[count++] = place;
      if (place->may_run_module && is_main_interpreter_) add_first_argument(into.modules);
    }
    while (advance()) ++cut;
    if (memory_.has_failed()) return;
    into.count = count;
    into.cut = cut;
  }

  /// False if a code object has no version, or if there are too many frames.
  bool read_outline(python_outline& into) {
    const auto& fields = python_.layout.code;
    std::uint64_t digest = 0;
    std::size_t count = 0;
    while (uses_versions_ && advance()) {
      const std::uint64_t version = read<std::uint32_t>(code_ + fields.version);
      if (version == 0 || count == python_outline::most) return false;
      // An import may give a code object another file's name.
      digest = mixed(mixed(digest, code_), pointer(code_ + fields.file));
      digest = mixed(digest, version << 32U | static_cast<std::uint32_t>(instruction_));
      into.frames[count++] = frame_;
    }
    into.digest = digest;
    into.count = count;
    return uses_versions_;
  }

  /// Call it for the frames of an outline, innermost first.
  void add_module_of(std::uintptr_t frame, python_modules& into) {
    frame_ = frame;
    code_ = pointer(frame + python_.layout.frame.code) & ~tag_bits;
    add_first_argument(into);
  }

 private:
  using buffer = typename Memory::buffer;
  static constexpr std::size_t most_steps = 4096;
  static constexpr std::uintptr_t tag_bits = 3;  // 3.14 marks references in them.

  template <class Value>
  Value read(std::uintptr_t address) {
    return memory_.template read<Value>(address);
  }
  std::uintptr_t pointer(std::uintptr_t address) { return read<std::uintptr_t>(address); }

  void add_first_argument(python_modules& into) {
    if (read<int>(code_ + python_.layout.code.argument_count) == 0) return;
    const std::uintptr_t object = pointer(frame_ + python_.layout.frame.locals) & ~tag_bits;
    if (object == 0 || object > python_modules::address_bits) return;
    const std::uintptr_t type = pointer(object + python_layout::object_type);
    const std::uint64_t marked = python_modules::mark(object, type);
    if (type == python_.cell_type || (modules_ != 0 && into.marked[modules_ - 1] == marked)) return;
    if (modules_ == python_modules::most) {
      for (std::size_t i = python_modules::most / 2; i + 1 < python_modules::most; ++i)
        into.marked[i] = into.marked[i + 1];
      --modules_;
    }
    into.marked[modules_++] = marked;
  }

  bool enter(std::uintptr_t frame) {
    constexpr std::uint8_t owned_by_generator = 1, first_owner_of_shims = 3;
    const python_layout& layout = python_.layout;
    code_ = pointer(frame + layout.frame.code) & ~tag_bits;
    next_ = pointer(frame + layout.frame.previous);
    if (layout.minor == 10) {
      instruction_ = read<int>(frame + layout.frame.instruction);
      return has_code();
    }
    // The other fields of a shim may never have been written.
    const auto owner = read<std::uint8_t>(frame + layout.frame.owner);
    if (owner >= first_owner_of_shims) return false;
    const std::uintptr_t offset = pointer(frame + layout.frame.instruction) - (code_ + layout.code.size);
    instruction_ = static_cast<int>(static_cast<std::intptr_t>(offset) / 2);
    return has_code() &&
           (owner == owned_by_generator || instruction_ >= read<int>(code_ + layout.code.first_traceable));
  }

  bool has_code() { return code_ != 0 && pointer(code_ + python_layout::object_type) == python_.code_type; }

  bool is_instance(std::uintptr_t object, std::uintptr_t exact_type, int subclass_bit) {
    if (object == 0) return false;
    const std::uintptr_t type = pointer(object + python_layout::object_type);
    return type == exact_type ||
           (read<std::uint64_t>(type + python_layout::type_flags) >> subclass_bit & 1) != 0;
  }

  bool read_string(std::uintptr_t object, python_string& into, buffer& copy) {
    if (!is_instance(object, python_.string_type, 28)) return false;
    const auto length = read<std::size_t>(object + python_layout::object_length);
    const unsigned state = read<std::uint8_t>(object + python_layout::string_state);
    const bool is_compact = (state & 32) != 0, is_ascii = (state & 64) != 0;
    const auto& sizes = python_.layout.string;
    const std::uintptr_t end = object + (is_compact && is_ascii ? sizes.ascii_size : sizes.compact_size);
    into.width = state >> 2 & 7;
    if (into.width != 1 && into.width != 2 && into.width != 4) return false;
    into.bytes = memory_.bytes(is_compact ? end : pointer(end), length * into.width, copy);
    return true;
  }

  bool read_bytes(std::uintptr_t object, std::string_view& into, buffer& copy) {
    if (!is_instance(object, python_.bytes_type, 27)) return false;
    const auto length = read<std::size_t>(object + python_layout::object_length);
    into = memory_.bytes(object + python_layout::bytes_data, length, copy);
    return true;
  }

  const python_interpreter& python_;
  std::uintptr_t next_;
  bool is_main_interpreter_;
  bool uses_versions_;
  std::size_t modules_ = 0;
  std::uintptr_t frame_ = 0;
  std::size_t steps_ = 0;
  std::uintptr_t code_ = 0;
  int instruction_ = 0;
  Memory memory_;
  buffer file_, function_, table_;
};

}  // namespace library
