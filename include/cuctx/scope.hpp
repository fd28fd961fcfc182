// Says what the program is doing. Each launch keeps a copy of the scopes that were open on its thread.
#pragma once
#include "detail/base/enter.hpp"

#include "detail/capture/scope_stack.hpp"
#include "value.hpp"

CUCTX_BEGIN

#if defined(CUCTX_DISABLE) || defined(CUCTX_FALLBACK)

inline namespace disabled {
class CUCTX_DETAIL_HELD scope {
 public:
  template <class... Items>
  explicit scope(detail::scope_name, const Items&...) {}
  template <class... Items>
  scope(detail::caller, detail::label, const Items&...) {}
  ~scope() {}  // NOLINT(modernize-use-equals-default): a trivial one would make every scope "unused".
  scope(const scope&) = delete;
  scope& operator=(const scope&) = delete;
};
}  // namespace disabled

#else

/// Holds about 1000 bytes of items; reports say how many more were cut. It should end on its own thread.
class CUCTX_DETAIL_HELD scope {
 public:
  template <class... Items>
  CUCTX_DETAIL_INLINE explicit scope(detail::scope_name name, const Items&... items)
      : scope(detail::caller{name.where, name.line}, name.text, items...) {}

  // It delegates, so that the frame is closed if an item throws.
  template <class... Items>
  CUCTX_DETAIL_INLINE scope(detail::caller site, detail::label name, const Items&... items)
      : scope(opening{}) {
    detail::wire_writer out(frame_->written.items, detail::max_scope_bytes);
    out.start_scope(name);
    (detail::write_scope_item(out, {}, items), ...);
    frame_->written.place = {detail::site_of(site.file), site.line};
    frame_->publish(out);
  }

  CUCTX_DETAIL_INLINE ~scope() { detail::close_frame(frame_); }
  scope(const scope&) = delete;
  scope& operator=(const scope&) = delete;

 private:
  struct opening {};
  CUCTX_DETAIL_INLINE explicit scope(opening) : frame_(detail::open_frame()) {}

  detail::scope_frame* frame_;
};

#endif

/// A copy of a thread's open scopes, to carry to another thread.
class saved_scopes {
 public:
  /// Saves the scopes that are open on this thread now.
  CUCTX_DETAIL_INLINE static saved_scopes here() {
    saved_scopes saved;
    detail::save_scopes(saved.sections_);
    return saved;
  }

 private:
  friend class resumed_scopes;
  std::string sections_;
};

/// Opens saved scopes on this thread until the end of the block.
class resumed_scopes {
 public:
  CUCTX_DETAIL_INLINE explicit resumed_scopes(const saved_scopes& saved)
      : last_(detail::resume_scopes(saved.sections_)) {}
  CUCTX_DETAIL_INLINE ~resumed_scopes() { detail::end_resumed_scopes(last_); }
  resumed_scopes(const resumed_scopes&) = delete;
  resumed_scopes& operator=(const resumed_scopes&) = delete;

 private:
  detail::scope_frame* last_;
};

CUCTX_END

/// `CUCTX_SCOPE("attention", layer, q)`: a scope whose items are named after their expressions.
#define CUCTX_SCOPE(...)                                             \
  const ::cuctx::scope CUCTX_DETAIL_JOIN(cuctx_scope_, __COUNTER__)( \
      ::cuctx::detail::caller{CUCTX_DETAIL_SITE_TEXT(#__VA_ARGS__), __LINE__}, __VA_ARGS__)

#include "detail/entry/definitions.hpp"
