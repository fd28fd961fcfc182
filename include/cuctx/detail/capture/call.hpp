// One evaluation of a checking macro. The macros make a temporary of this type and call `finish` on it.
#pragma once

#include <cstring>
#include <string>

#include "device_file.hpp"
#include "fmt.hpp"
#include "request.hpp"
#include "site.hpp"
#include "status.hpp"
#include "stub_launch.hpp"

CUCTX_DETAIL_BEGIN

struct call_site {
  const char* text;
  std::int32_t line;
  mode default_mode;
  on_failure policy;
  bool enabled;
};

struct lane;
struct slot;
struct captured_launch;
struct context_entry;
struct known_kernel;
struct open_launch;
struct thread_state;

/// The wrapped work that a thread is in the middle of enqueueing.
struct enclosing_launch {
  std::uint64_t order;
  slot* in_slot;
  open_launch* lacking_arguments;  // A kernel's launch whose arguments its macro couldn't see.
  launch_kind kind;
  bool knows_exec;
  open_launch* given_arguments = nullptr;  // The same, once a stub or a wrapper has told them.
};

/// A launch between its two marks.
struct open_launch {
  thread_state* thread;  // Null if it isn't recorded.
  lane* in_lane;
  slot* in_slot;
  captured_launch* in_capture;
  void* captured_after;  // The node that the capture ended with before it.
  context_entry* context;
  stream_type stream;
  void* function;  // The driver's handle of the kernel, if it is known.
  enclosing_launch outer;
  bool synchronize;
};

struct library_argument {
  number value;
  std::uint32_t bytes;  // Of what it points to.
};

/// A library's call that a stand-in makes.
struct library_call {
  const char* signature;
  const library_argument* arguments;
  std::size_t count;
  stream_type stream;  // Null if the library didn't tell.
  bool may_mark;
  error_type fault = no_error;
  open_launch opened{};
};

class call;
inline thread_local call* innermost_call = nullptr;

#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ >= 12
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdangling-pointer"
#endif

class call {
 public:
  // Most members stay unset until a launch or a failure needs them: a successful check must cost nothing.
  CUCTX_DETAIL_INLINE explicit call(const call_site& where) : site(where), outer_(innermost_call) {
    innermost_call = this;
    // The optimizer does these searches, since the text is a literal.
    progress.may_hide_work =
        std::strstr(where.text, "Memcpy") != nullptr || std::strstr(where.text, "Memset") != nullptr ||
        std::strstr(where.text, "Launch") != nullptr || std::strstr(where.text, "NodeSetParams") != nullptr;
    progress.checks_launch = std::strstr(where.text, "LastError") != nullptr ||
                             std::strstr(where.text, "CUCTX_CHECK_LAUNCH") != nullptr;
  }
  CUCTX_DETAIL_INLINE ~call() {
    innermost_call = outer_;
    if (CUCTX_DETAIL_UNLIKELY(progress.open)) abandon();
  }
  call(const call&) = delete;
  call& operator=(const call&) = delete;

  error_type finish(no_status) { return finish_void(); }

  template <class Status>
  CUCTX_DETAIL_INLINE Status finish(outcome<Status> result) {
    static_assert(!std::is_same_v<Status, no_status>,
                  "cuctx doesn't know this status type: specialize cuctx::status_traits for it");
    if (CUCTX_DETAIL_UNLIKELY(!succeeded(result.status))) {
#if !defined(CUCTX_FALLBACK)
      if constexpr (constexpr int library = working_library<Status>(); library >= 0) {
        if (!progress.saw_library && !progress.open) after_library_call(library, false);
      }
#endif
      fail_with(result.status);
    } else if (CUCTX_DETAIL_UNLIKELY(progress.open)) {
      static_cast<void>(finish_void());
    } else {
      if (CUCTX_DETAIL_UNLIKELY(progress.may_hide_work)) record_hidden_work();
#if !defined(CUCTX_FALLBACK)
      if constexpr (std::is_same_v<Status, error_type>) {
        if (CUCTX_DETAIL_UNLIKELY(progress.checks_launch)) return after_launch_check();
      } else if constexpr (constexpr int library = working_library<Status>(); library >= 0) {
        if (!progress.saw_library) after_library_call(library, true);
      }
#endif
    }
    return result.status;
  }

  /// For CUCTX_ASYNC, whose expression may yield anything.
  template <class Result>
  void finish_any(Result result) {
    if constexpr (std::is_same_v<Result, outcome<no_status>>) {
      static_cast<void>(finish_void());
    } else {
      static_cast<void>(finish(result));
    }
  }

  /// `make` outlives the call, and runs only if it fails.
  template <class Make>
  CUCTX_DETAIL_INLINE call& saying(const Make& make) {
    message.make = [](const void* closure) { return (*static_cast<const Make*>(closure))(); };
    message.closure = &make;
    progress.has_message = true;
    return *this;
  }

  call& enqueueing(launch_kind kind, stream_type stream);

  /// Opens the launch that `finish` closes. If it returns an error, that is reported: don't launch.
  error_type begin(const launch_request& request);
  /// Learns which kernel `<<<>>>` is about to launch.
  void meet_stub(const known_kernel* kernel, dim3 grid, dim3 block);
  /// Records and marks one runtime call inside the expression.
  error_type around(const launch_request& request, error_type (*enqueue)(void*), void* closure);
  void launch(const launch_request& request, void** arguments);
  void open_library_call(library_call& made);
  void close_library_call(library_call& made, bool has_succeeded);
  /// Keeps the arguments of a failed runtime call. `signature` is its name and theirs, parted by spaces.
  CUCTX_DETAIL_RARE void note(const char* signature, std::initializer_list<number> values) noexcept {
    progress.noted = true;
    noted_signature = signature;
    for (std::size_t i = 0; i < values.size() && i < max_noted; ++i) noted_values[i] = values.begin()[i];
  }

  void fail(const status_view& status);

  static constexpr std::size_t max_noted = 24;

  call_site site;
  struct {
    bool open;       // `launch_` has had its first mark only.
    bool requested;  // `request_made` is set.
    bool noted;
    bool reported;
    bool has_message;
    bool may_hide_work;  // The text names a copy, a launch or an edit, and no stand-in has seen one.
    bool checks_launch;  // The text asks for the last error.
    bool saw_library;    // A stand-in has recorded a library's call.
    bool has_stream;     // That of `request_made` is the one that the macro was given.
    std::uint8_t stubs;  // Kernels that `<<<>>>` has launched since the first mark, counted up to 2.
  } progress{};
  const known_kernel* stub_kernel;  // The last of those.
  error_type reported_status;
  launch_request request_made;
  const char* noted_signature;
  number noted_values[max_noted];
  struct {
    formatted (*make)(const void*);
    const void* closure;
  } message;

 private:
  error_type finish_void();
  error_type open(const launch_request& request, open_launch& opened);
  error_type report_pending(error_type pending);
  void abandon() noexcept;
  void record_hidden_work() noexcept;
  void after_library_call(int library, bool has_succeeded);
  error_type after_launch_check();
  error_type failed(error_type status) { return fail_with(status), status; }

  template <class Status>
  CUCTX_DETAIL_RARE void fail_with(const Status& status) {
    if constexpr (has_status_traits<Status>) {
      using traits = status_traits<Status>;
      std::string name;
      std::string text;
      int code = -1;
      attempt([&] { code = traits::code(status); });
      attempt([&] { name = traits::name(status), text = traits::message(status); });
      fail({traits::library, code, name, text});
    } else if constexpr (is_status<Status>) {
      constexpr const char* library = nvidia_library<Status>();
      fail({library, static_cast<int>(status), {}, {}});
    }
  }

  call* outer_;
  open_launch launch_;
};

#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ >= 12
#pragma GCC diagnostic pop
#endif

CUCTX_DETAIL_END

#if defined(CUCTX_DISABLE)
#define CUCTX_DETAIL_CALL(policy, text)                                                    \
  ::cuctx::detail::call(::cuctx::detail::call_site{CUCTX_DETAIL_SITE_TEXT(text), __LINE__, \
                                                   ::cuctx::mode::record,                  \
                                                   ::cuctx::detail::on_failure::policy, false})
#else
#define CUCTX_DETAIL_CALL(policy, text)             \
  ::cuctx::detail::call(::cuctx::detail::call_site{ \
      CUCTX_DETAIL_SITE_TEXT(text), __LINE__, CUCTX_DETAIL_MODE, ::cuctx::detail::on_failure::policy, true})
#endif
