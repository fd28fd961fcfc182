// Whether a thread's scopes hold declared tensors.
#pragma once

#include "../record/scopes.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// Of `declared_tensors`, for a record that has room for the innermost `kept` scopes.
inline unsigned declarations_in_scope(thread_state& thread, std::size_t kept = ~std::size_t{0}) {
  unsigned found = 0;
  scope_walk scopes(thread);
  std::size_t depth = 0;
  for (std::string_view scope; !(scope = scopes.next()).empty(); ++depth) {
    const auto own =
        static_cast<unsigned char>(scope[sizeof(section_head) + offsetof(scope_head, declarations)]);
    found |= own != 0 && depth >= kept ? unsigned{some_cut} : own;
  }
  return found;
}

CUCTX_DETAIL_COLD_END
