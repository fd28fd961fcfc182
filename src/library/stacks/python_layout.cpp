#include "python_layout.hpp"

#include <cstring>

namespace library {
namespace {

// The instructions of a frame are found from `code.size`, which the interpreter's own type confirms.
constexpr python_layout known_layouts[] = {
    {10, {0, 24, 64}, {24, 32, 96, 0, 352}, {104, 112, 120, 40, 0, 0, 176, 16}, {48, 72}},
    {11, {56, 8, 72}, {48, 32, 56, 69, 72}, {112, 128, 136, 72, 168, 0, 184, 56}, {48, 72}},
    {12, {56, 0, 0}, {8, 0, 56, 70, 72}, {112, 128, 136, 68, 176, 92, 192, 52}, {40, 56}},
    {13, {0, 72, 0}, {8, 0, 56, 70, 72}, {112, 128, 136, 68, 184, 92, 200, 52}, {40, 56}},
    {14, {0, 72, 0}, {8, 0, 56, 74, 80}, {112, 128, 136, 68, 192, 92, 208, 52}, {40, 56}},
};

/// Where `_Py_DebugOffsets` has each of its parts.
struct published_parts {
  std::size_t thread, frame, code, ascii_size;
};

/// It leaves out some of the fields that are read. So it can only confirm a layout: if one field has moved,
/// those may have too.
bool is_confirmed(const python_layout& layout, const char* published) {
  const published_parts parts =
      layout.minor == 13 ? published_parts{152, 224, 272, 560} : published_parts{176, 248, 312, 640};
  const auto has = [&](std::size_t part, std::size_t index, std::uint64_t expected) {
    return std::memcmp(published + part + index * sizeof expected, &expected, sizeof expected) == 0;
  };
  const bool has_gil = has(0, 2, 0);
  return std::memcmp(published, "xdebugpy", 8) == 0 && has_gil &&
         has(parts.thread, 1, python_layout::thread_previous) &&
         has(parts.thread, 2, python_layout::thread_next) &&
         has(parts.thread, 3, python_layout::thread_interpreter) &&
         has(parts.thread, 4, layout.thread.frame) && has(parts.frame, 1, layout.frame.previous) &&
         has(parts.frame, 2, layout.frame.code) && has(parts.frame, 3, layout.frame.instruction) &&
         has(parts.frame, 4, layout.frame.locals) && has(parts.code, 6, layout.code.argument_count) &&
         has(parts.frame, 5, layout.frame.owner) && has(parts.code, 1, layout.code.file) &&
         has(parts.code, 3, layout.code.function) && has(parts.code, 4, layout.code.line_table) &&
         has(parts.code, 5, layout.code.first_line) && has(parts.code, 9, layout.code.size) &&
         has(parts.ascii_size, 0, layout.string.ascii_size);
}

}  // namespace

std::optional<python_layout> python_layout_of(std::uint32_t version, const void* runtime) {
  constexpr bool is_known_machine = sizeof(void*) == 8 && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__;
  const bool is_final_release = (version & 0xf0) == 0xf0;
  if (!is_known_machine || !is_final_release || version >> 24 != 3) return {};
  for (const python_layout& layout : known_layouts) {
    if (layout.minor != static_cast<int>(version >> 16 & 0xff)) continue;
    if (layout.minor < 13 || is_confirmed(layout, static_cast<const char*>(runtime))) return layout;
  }
  return {};
}

}  // namespace library
