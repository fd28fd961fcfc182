// Keeps CUPTI from starting in an armed process, where it would turn a fault into a hang.
#pragma once

#include "../../base/platform/redirection.hpp"
#include "../../base/source_text.hpp"
#include "trap.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// Whether `caller` asks cuGetExportTable for the table of tools, and mustn't have it. That is the first
/// thing that CUPTI does, wherever it is linked. The driver's debugger, which writes the dump, needs the
/// table too.
inline bool refuses_table(const void* id, const void* caller) {
  constexpr unsigned char of_tools[] = {0x2c, 0x8e, 0x0a, 0xd8};
  if (id == nullptr || std::memcmp(id, of_tools, sizeof of_tools) != 0 || !may_be_armed()) return false;
  const std::string_view binary = platform::binary_holding(caller);
  if (contains(binary, "libcudadebugger.so") || contains(binary, "libcuda.so")) return false;
  if (!this_trap().has_refused_profiler.exchange(true)) {
    attempt([] {
      say("a profiler was kept from starting: with the dump armed, it would make a fault hang. To profile, "
          "leave out --dump, or else set CUCTX_DUMP=off.");
    });
  }
  return true;
}

inline decltype(&cuGetExportTable) real_export_table = nullptr;

[[gnu::noinline]] inline CUresult export_table_or_refusal(const void** table, const CUuuid* id) {
  return refuses_table(id, __builtin_return_address(0)) ? CUDA_ERROR_NOT_SUPPORTED
                                                        : real_export_table(table, id);
}

inline bool keep_profilers_out(void* real_driver) {
  real_export_table =
      reinterpret_cast<decltype(real_export_table)>(platform::symbol_in(real_driver, "cuGetExportTable"));
  return platform::redirect_export(real_export_table, export_table_or_refusal);
}

CUCTX_DETAIL_COLD_END
