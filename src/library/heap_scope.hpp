// A scope that is opened and closed by calls, on any thread, for languages that have no C++ block to hold it.
#pragma once

#include <cuctx/cuctx.hpp>
#include <cuctx/detail/record/sites.hpp>
#include <string_view>

namespace library {

namespace detail = cuctx::detail;

class CUCTX_DETAIL_LOCAL heap_scope {
 public:
  /// Null if there is no memory. `delete` closes it.
  static heap_scope* open(std::string_view name, std::string_view file, int line) {
    heap_scope* scope = nullptr;
    detail::attempt([&] { scope = new heap_scope(name, {detail::site_with_text(file), line}); });
    return scope;
  }

  ~heap_scope() { detail::close_frame(frame_, true); }
  heap_scope(const heap_scope&) = delete;
  heap_scope& operator=(const heap_scope&) = delete;

  template <class Write>
  void add(Write write) {
    write(out_);
    frame_->publish(out_);
  }

 private:
  heap_scope(std::string_view name, detail::scope_head place) {
    frame_->written.place = place;
    add([&](detail::wire_writer& out) { out.start_scope(name); });
  }

  detail::scope_frame* frame_ = detail::open_frame();
  detail::wire_writer out_{frame_->written.items, detail::max_scope_bytes};
};

}  // namespace library
