// What a report knows about a launch or a call: plain data, with no tie to CUDA or to the history.
#pragma once
#include "detail/base/enter.hpp"

#include <optional>
#include <string>
#include <vector>

#include "detail/base/kinds.hpp"

CUCTX_BEGIN

struct named_value {
  enum class type : std::uint8_t { none, boolean, integer, unsigned_integer, real, pointer, text };

  std::string name;
  type kind = type::none;
  std::uint64_t bits = 0;  ///< A boolean, an address, or an integer in two's complement.
  double real = 0;
  std::string text;  ///< For an integer: what its enum calls it, if that is known. For a list: its elements.

  std::int64_t integer() const { return static_cast<std::int64_t>(bits); }
};

/// A wrapped call that freed memory.
struct free_info {
  std::string file;
  int line = 0;
  std::uint64_t address = 0;
  std::uint64_t bytes = 0;  ///< 0 when CUDA didn't tell.
  std::uint64_t order = 0;  ///< On the same clock as `launch_info::order`.
  bool stream_ordered = false;
};

/// What lies at an address, at the time when the report is made.
struct memory_info {
  enum class type : std::uint8_t { unknown, null, device, managed, pinned, host, unmapped };

  type kind = type::unknown;
  int device = -1;
  std::uint64_t base = 0;  ///< The allocation, or the reserved range, that holds the address.
  std::uint64_t bytes = 0;
  bool virtual_range = false;  ///< Virtual memory under a tensor: `bytes` ends where the mapped pages do.
  bool reachable = true;       ///< Whether the launch's device may read it.
  std::optional<free_info> freed;
  // For an address that CUDA doesn't know: the allocation from which it may have been computed,
  std::uint64_t origin = 0;
  std::uint64_t origin_bytes = 0;
  std::uint64_t unwrapped = 0;  ///< and the address in that one, had a 32-bit offset not overflowed; or 0.
};

/// A word of an undescribed struct or a closure that may be an address. It may also be padding.
struct inner_address {
  std::uint32_t offset = 0;  ///< In the struct.
  std::uint64_t address = 0;
  memory_info memory;
};

/// The first element of a tensor that breaks its declaration.
struct bad_element {
  std::vector<std::int64_t> position;
  named_value value;
};

struct tensor_info {
  static constexpr int on_host = -1;
  static constexpr int device_unknown = -2;

  std::string name;
  dtype type = dtype::opaque;
  std::uint64_t element_bytes = 0;
  std::uint64_t address = 0;
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> strides;  ///< In elements.
  int rank = 0;                       ///< Greater than `shape.size()` when the shape was cut.
  int device = device_unknown;
  bool from_framework = false;  ///< An adapter vouches for its dtype and device.

  bool must_be_contiguous = false;
  bool must_be_finite = false;
  std::uint64_t must_align_to = 0;
  std::optional<std::int64_t> indices_below;  ///< Exclusive.
  std::int64_t indices_from = 0;
  std::vector<std::int64_t> ignored;  ///< Values that may lie outside that range.

  memory_info memory;
  bool scanned = false;  ///< Before a launch: its values were checked.
  std::optional<bad_element> bad;
};

struct scope_info {
  std::string name;
  std::string file;
  int line = 0;
  std::vector<named_value> values;
  std::vector<tensor_info> tensors;
  int items_cut = 0;
};

/// The type that the kernel declares for a parameter, or for a field of a described struct.
struct parameter_info {
  enum class type : std::uint8_t { other, integer, unsigned_integer, real, pointer };

  type kind = type::other;
  dtype element = dtype::opaque;  ///< The number's type, or the type that the pointer points to.
  std::uint32_t bytes = 0;        ///< Its size, or the size of what it points to; 0 for `void*`.
  std::uint32_t alignment = 0;    ///< Likewise.
};

struct argument_info {
  named_value value;  ///< As the caller gave it, before any conversion. A field is named `params.field`.
  parameter_info parameter;
  std::uint32_t given_bytes = 0;  ///< The size of the caller's own type; 0 if not known.
  int tensor = -1;                ///< Its place in `launch_info::tensors`, if it was given as a tensor.
  memory_info memory;             ///< For a pointer.
  int place = -1;                 ///< Which of the launch's arguments it is, from 0,
  bool is_field = false;          ///< or is a field of.
  bool is_closure = false;
  bool addresses_cut = false;
  bool may_hold_own_copy =
      false;  ///< A `__host__ __device__` lambda ends with the host address of a copy of itself.
  std::vector<inner_address> addresses;  ///< In a value of the kind `none`.
};

/// What CUDA says of a kernel. Known for launches that name the kernel by its pointer.
struct kernel_info {
  int registers = 0;
  int max_threads = 0;
  std::int64_t static_shared = 0;
  std::int64_t max_dynamic_shared = 0;
  std::int64_t local_bytes = 0;
  int ptx_version = 0;
  int binary_version = 0;
  int required_cluster[3] = {0, 0, 0};
  bool allows_large_clusters = false;
  bool uses_dynamic_shared = false;  ///< Read from its code after a fault, where that tells.
  int resident_blocks = -1;  ///< Blocks that fit on the device at once; asked for refused launches only.
};

/// One call of a stack.
struct frame_info {
  bool is_python = false;
  std::string file;  ///< Empty for native code with no debug information.
  int line = 0;
  int column = 0;  ///< From 1; known from Python 3.11.
  std::string function;
  std::string source;        ///< The line's text, unless the frame is folded or its file has changed.
  std::string library;       ///< The package or the library that holds it; empty for the program's own code.
  bool folded = false;       ///< The text of a report only counts it.
  std::string binary;        ///< For native code: its file,
  std::uint64_t offset = 0;  ///< and the address of the call, as addr2line takes it.
};

/// `unknown`: it has no marks, and no synchronization has covered it.
enum class launch_state : std::uint8_t { unknown, not_started, running, done };

struct launch_info {
  launch_kind kind = launch_kind::kernel;
  std::string kernel;  ///< For other kinds, the text of the expression.
  std::string expression;
  std::string file;
  int line = 0;
  int device = -1;
  std::uint64_t stream = 0;  ///< The handle: 1 is the legacy stream, 2 the per-thread one, 0 not known.
  std::uint64_t thread = 0;
  std::uint64_t order = 0;  ///< Grows with every launch, free and synchronization of the process.
  std::uint64_t graph = 0;  ///< The id of the capture that holds it, or that it replays; else 0.
  mode launch_mode = mode::trace;
  launch_state state = launch_state::unknown;

  std::int64_t grid[3] = {0, 0, 0};
  std::int64_t block[3] = {0, 0, 0};
  std::int64_t cluster[3] = {0, 0, 0};  ///< All 0 when none was asked for.
  std::int64_t shared_bytes = 0;
  bool cooperative = false;
  bool dependent = false;
  std::optional<kernel_info> attributes;

  std::vector<argument_info> arguments;
  std::vector<tensor_info> tensors;
  std::vector<scope_info> scopes;  ///< Innermost first.
  int arguments_cut = 0;
  int scopes_cut = 0;
  bool declarations_cut = false;  ///< Before a launch: a tensor that was cut has declarations.

  // Known under a watch. A launch that no macro saw has the file and line of the program's innermost frame.
  std::vector<frame_info> stack;  ///< Innermost first. In backward, it ends with the stack of `backward()`.
  std::uint64_t occurrence = 0;   ///< How often this stack had launched this kernel, with this launch; or 0.
  std::string backward_node;
  std::string test;      ///< pytest's id of the test that launched it.
  frame_info generated;  ///< Where torch.compile wrote the kernel. Its `source` lists the operators.
  std::string op;        ///< PyTorch's operator, such as "embedding".
  std::string model;     ///< The class of the outermost module that was running,
  std::string module;    ///< the path from it to the innermost,
  std::string weight;    ///< and that one's weight, such as "float32[1000, 64]".

  bool captured() const { return graph != 0 && kind != launch_kind::replay; }
};

/// The call at which an error came to light.
struct call_info {
  std::string file;
  int line = 0;
  std::string expression;
  std::string function;                  ///< The intercepted runtime function, such as `cudaMemcpy`.
  std::vector<argument_info> arguments;  ///< Its arguments, under the names in CUDA's reference.
  std::vector<scope_info> scopes;
  int scopes_cut = 0;
  std::uint64_t thread = 0;
  std::string message;            ///< From CUCTX_CHECK_MSG or CUCTX_WARN_MSG.
  std::vector<frame_info> stack;  ///< For a call that a watch saw.
  bool is_macro = true;           ///< Whether `expression` is the text of one of cuctx's macros.
};

CUCTX_END

#include "detail/base/leave.hpp"
