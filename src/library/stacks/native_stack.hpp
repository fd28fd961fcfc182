// Native call stacks: cheap to take at every launch, and put into words only for a report.
#pragma once

#include <cstdint>
#include <ctime>
#include <string>
#include <string_view>
#include <vector>

namespace library {

/// Whether this code is linked into the program, as a part of cuctx::all_launches, and not into libcuctx.so.
#if defined(CUCTX_DETAIL_IN_PROGRAM)
constexpr bool is_part_of_program = true;
#else
constexpr bool is_part_of_program = false;
#endif

/// Interned, never freed: equal stacks have one address.
struct native_path;

/// The caller's stack, without the innermost frames that lie in libcuctx.so, and ending before the first
/// frame in the binary that holds `stop_in`, which may be null. `hint` is any number that tends to go with
/// one stack. Null past the memory cap. Unless it `may_wait` for the lock of dl_iterate_phdr, it is slower,
/// and on older systems empty.
const native_path* this_native_path(const void* stop_in, std::uint64_t hint, bool may_wait = true) noexcept;

struct native_frame {
  std::string function;  ///< Demangled. It may be empty.
  std::string file;      ///< With debug information.
  int line = 0;
  std::string binary;          ///< An absolute path.
  std::uint64_t offset = 0;    ///< Of the call, as addr2line takes it.
  std::time_t first_seen = 0;  ///< When the binary was first met.
};

/// Innermost first, with an inlined call as a frame of its own. For a binary of which `wants_lines` says
/// false, only the exported name is looked up: large symbol tables take long to read.
std::vector<native_frame> native_frames(const native_path& path,
                                        bool (*wants_lines)(std::string_view binary));

/// It had more than the 128 innermost frames that are kept.
bool is_cut(const native_path& path) noexcept;

}  // namespace library
