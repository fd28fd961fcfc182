// The status codes that cuctx acts on, by name, for code that includes no CUDA header.
#pragma once

#include <string_view>

#include "config.hpp"

CUCTX_DETAIL_TYPES_BEGIN

/// The runtime and the driver number their errors alike.
namespace cuda_error {
// clang-format off
constexpr int invalid_value = 1, out_of_memory = 2, not_initialized = 3, unloading = 4,
    invalid_configuration = 9, invalid_direction = 21, stub_library = 34, insufficient_driver = 35,
    needs_newer_driver = 36, no_device = 100, invalid_device = 101,
    invalid_image = 200, invalid_context = 201, no_kernel_image = 209,
    ecc_uncorrectable = 214, nvlink_uncorrectable = 220, no_jit_compiler = 221, unsupported_ptx = 222,
    jit_disabled = 223, contained = 226, loader_too_old = 227,
    symbol_not_found = 302, library_init_failed = 303, not_ready = 600,
    illegal_address = 700, out_of_resources = 701, launch_timeout = 702, assertion = 710, stack_error = 714,
    illegal_instruction = 715, misaligned_address = 716, invalid_address_space = 717, invalid_pc = 718,
    launch_failure = 719, cooperative_too_large = 720, tensor_memory_leak = 721, not_supported = 801,
    system_not_ready = 802, driver_mismatch = 803, compat_not_supported = 804, mps_terminated = 810,
    capture_unsupported = 900, capture_invalidated = 901, capture_merge = 902, capture_unmatched = 903,
    capture_unjoined = 904, capture_isolation = 905, capture_implicit = 906, captured_event = 907,
    capture_wrong_thread = 908, update_failure = 910, external_device = 911, invalid_cluster = 912,
    fabric_not_ready = 919, unknown = 999;
// clang-format on
}  // namespace cuda_error

constexpr int nccl_in_progress = 7;
/// The codes of the library `cuctx`.
constexpr int refused_code = 1, timeout_code = 2;

/// The faults that a kernel's own code causes.
constexpr bool is_program_fault(int code) {
  return code == cuda_error::illegal_address || code == cuda_error::assertion ||
         (code >= cuda_error::stack_error && code <= cuda_error::launch_failure);
}

/// Whether the error ends the context. CUDA's reference says so of all of these but the two uncorrectable
/// errors, which stop the running work just as a fault does.
constexpr bool is_sticky(int code) {
  using namespace cuda_error;
  return is_program_fault(code) || code == ecc_uncorrectable || code == nvlink_uncorrectable ||
         code == contained || code == launch_timeout || code == tensor_memory_leak ||
         code == mps_terminated || code == external_device;
}

constexpr bool is_from_cuda(std::string_view library) { return library == "cuda" || library == "driver"; }

CUCTX_DETAIL_TYPES_END
