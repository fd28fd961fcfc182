// A report as data. Renderers turn it into text and JSON.
#pragma once
#include "detail/base/enter.hpp"

#include "launch_info.hpp"
#include "machine.hpp"

CUCTX_BEGIN

struct status_info {
  std::string library;  ///< `cuda`, `driver`, `cublas`, ..., or `cuctx` for a refusal or a timeout.
  int code = 0;
  std::string name;
  std::string message;
};

enum class verdict : std::uint8_t { exact, candidates, outside, call, unknown };

constexpr const char* name_of(verdict v) {
  constexpr const char* names[] = {"exact", "candidates", "outside", "call", "unknown"};
  return names[static_cast<int>(v)];
}

/// How far one stream had come. A captured graph has one entry for each stream of its capture.
struct stream_info {
  int device = -1;
  std::uint64_t stream = 0;
  std::uint64_t graph = 0;
  std::uint64_t done = 0;
  std::uint64_t running = 0;
  std::uint64_t not_started = 0;
  std::uint64_t unmarked = 0;
  std::optional<launch_info> last_done;
  std::optional<launch_info> next;  ///< The first launch that had not started.
};

struct blame_info {
  cuctx::verdict verdict = cuctx::verdict::unknown;
  std::vector<std::string> assumptions;
  std::vector<launch_info> launches;  ///< Most suspect first. For `call`, the refused launch, if any.
  std::optional<launch_info> after;   ///< For `outside`: the wrapped launch that ended before the fault,
  std::optional<launch_info> before;  ///< and the one that never began.
  std::optional<launch_info> replay;  ///< The wrapped graph launch in which the fault happened.
  std::vector<stream_info> streams;
  std::uint64_t launches_lost = 0;   ///< Possibly unfinished launches that the history no longer holds.
  std::uint64_t launches_since = 0;  ///< Wrapped launches issued after the blamed one.
};

enum class confidence : std::uint8_t { proven, likely, possible };

constexpr const char* name_of(confidence c) {
  return c == confidence::proven ? "proven" : c == confidence::likely ? "likely" : "possible";
}

struct hint {
  std::string id;
  cuctx::confidence confidence = cuctx::confidence::possible;
  std::string evidence;
  std::string fix;
};

/// The first `CUCTX_DEVICE_ASSERT` that failed. Under `cuctx run` it may be any assertion, with no sizes.
struct assertion_info {
  std::string condition;
  std::string file;
  int line = 0;
  std::string function;
  std::int64_t block[3] = {0, 0, 0};
  std::int64_t thread[3] = {0, 0, 0};
  std::int64_t grid_size[3] = {0, 0, 0};
  std::int64_t block_size[3] = {0, 0, 0};
  std::vector<named_value> values;
};

enum class memory_space : std::uint8_t { unknown, global, shared, local };

/// A load, a store or an atomic.
struct access_info {
  enum class type : std::uint8_t { read, write, atomic };

  type kind = type::read;
  std::uint32_t bytes = 0;
  memory_space space = memory_space::unknown;
  std::optional<std::uint64_t> address;  ///< For shared memory, from the start of the block's.
};

constexpr const char* name_of(access_info::type kind) {
  return kind == access_info::type::read ? "read" : kind == access_info::type::write ? "write" : "atomic";
}

/// Where in the kernel a fault was, as far as the driver's dump tells. See docs/dump.md.
struct site_info {
  std::string exception;  ///< Such as `illegal-address`.
  std::string kernel;
  std::string function;                 ///< If the instruction is in a function that has code of its own.
  std::optional<std::uint64_t> offset;  ///< Of the instruction, in that function or else the kernel.
  std::string file;
  int line = 0;
  std::string source;  ///< Of the lines here, only the first outside CUDA's headers has its text.
  std::vector<frame_info> inlined_at;
  std::vector<frame_info> called_from;
  bool has_block = false;
  bool has_thread = false;
  bool has_other_threads = false;  ///< More are known to have faulted at this instruction.
  std::int64_t block[3] = {0, 0, 0};
  std::int64_t thread[3] = {0, 0, 0};
  std::optional<access_info> access;
};

/// Why a report was made.
enum class occasion : std::uint8_t {
  failure,        ///< A call returned an error, or a fault was found.
  before_launch,  ///< cuctx is checking a launch that it has not made yet.
  hang,           ///< A deadline passed.
  state,          ///< The program asked what is running.
  audit,          ///< The program asked whether it can run here.
};

struct report {
  cuctx::occasion occasion = cuctx::occasion::failure;
  status_info status;
  bool sticky = false;
  std::optional<status_info> fault;  ///< The sticky CUDA error, when `status` is another one that hides it.
  call_info noticed;
  std::optional<call_info> first_noticed;  ///< Set when this error repeats an earlier sticky fault.
  blame_info blame;
  std::optional<assertion_info> assertion;
  std::vector<hint> hints;  ///< Most certain first.
  std::vector<std::string> next_steps;
  std::vector<std::string> notes;
  std::vector<std::string> driver_log;
  int device = -1;
  std::string device_name;
  std::vector<named_value> environment;
  std::optional<machine_info> machine;  ///< For audits and set-up errors.
  bool is_watched = false;              ///< A watch saw all work, as far as cuctx knows.
  std::optional<site_info> site;

  CUCTX_DETAIL_LOCAL std::string text() const;
  CUCTX_DETAIL_LOCAL std::string json() const;
};

CUCTX_END

#include "detail/entry/definitions.hpp"
