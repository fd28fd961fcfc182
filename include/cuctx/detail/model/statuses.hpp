// Questions about the status of a failure.
#pragma once

#include "../base/statuses.hpp"
#include "data.hpp"

CUCTX_DETAIL_COLD_BEGIN

inline status_info name_status(std::string_view library, int code) {
  status_info status{std::string(library), code, words("{} status {}", library, code),
                     words("unrecognized {} status", library)};
  for (const status_family& family : status_families) {
    if (library != family.library) continue;
    const std::string_view name = short_name(family, code);
    if (code == 0 || !name.empty())
      status.name = code == 0 ? family.success : words("{}{}", family.prefix, name);
    status.message = code == 0      ? "no error"
                     : name.empty() ? words("unrecognized {} status", family.title)
                                    : status_meaning(name);
  }
  return status;
}

inline bool is_out_of_memory(const status_info& status) {
  if (is_from_cuda(status.library)) return status.code == cuda_error::out_of_memory;
  const std::string name = name_status(status.library, status.code).name;
  return contains(name, "ALLOC_FAILED") || contains(name, "ALLOCATION_FAILED") ||
         contains(name, "OUT_OF_MEMORY");
}

/// The CUDA error to explain, or 0 if there is none.
inline int cuda_code(const evidence& e) {
  if (e.fault) return e.fault->code;
  return is_from_cuda(e.status.library) ? e.status.code : 0;
}

/// For a failed assertion that CUDA gave another code, as it does while it dumps.
inline void call_it_assertion(status_info& status) {
  status = name_status(status.library, cuda_error::assertion);
  status.message = "device-side assert triggered";
}

inline bool is_one_of(int code, std::initializer_list<int> codes) {
  for (const int other : codes) {
    if (code == other) return true;
  }
  return false;
}

inline bool stopped_itself(int code) {
  return is_one_of(code,
                   {cuda_error::assertion, cuda_error::illegal_instruction, cuda_error::launch_failure});
}

inline bool breaks_capture(int code) {
  return is_one_of(code,
                   {cuda_error::capture_unsupported, cuda_error::capture_merge, cuda_error::capture_isolation,
                    cuda_error::capture_implicit, cuda_error::captured_event});
}

CUCTX_DETAIL_COLD_END
