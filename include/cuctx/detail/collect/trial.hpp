// A small allocation, launch and copy, for an audit.
#pragma once

#include "../cuda/driver.hpp"
#include "../model/statuses.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// PTX this old runs on every device that a driver still supports.
inline constexpr const char* trial_ptx = R"ptx(
.version 6.0
.target sm_30
.address_size 64
.visible .entry cuctx_trial(.param .u64 out) {
  .reg .b64 to;
  ld.param.u64 to, [out];
  st.global.u32 [to], 42;
  ret;
}
)ptx";

inline trial_info try_device(CUdevice device) {
  const relaxed_capture relaxed;
  trial_info trial;
  const auto step = [&](const char* name, CUresult status) {
    if (status != CUDA_SUCCESS)
      trial = {static_cast<int>(status), name_status("driver", static_cast<int>(status)).name, name};
    return status == CUDA_SUCCESS;
  };
  CUcontext context = nullptr;
  if (!step("creating a context", driver().cuDevicePrimaryCtxRetain(&context, device))) return trial;
  if (step("entering the context", driver().cuCtxPushCurrent(context))) {
    CUdeviceptr word = 0;
    CUmodule code = nullptr;
    CUfunction kernel = nullptr;
    void* arguments[] = {&word};
    unsigned result = 0;
    if (step("allocating", driver().cuMemAlloc(&word, sizeof result)) &&
        step("compiling a kernel", driver().cuModuleLoadData(&code, trial_ptx)) &&
        step("loading a kernel", driver().cuModuleGetFunction(&kernel, code, "cuctx_trial")) &&
        step("launching",
             driver().cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr)) &&
        step("copying back", driver().cuMemcpyDtoH(&result, word, sizeof result))) {
      step("comparing the result", result == 42 ? CUDA_SUCCESS : CUDA_ERROR_UNKNOWN);
    }
    if (code != nullptr) driver().cuModuleUnload(code);
    if (word != 0) driver().cuMemFree(word);
    driver().cuCtxPopCurrent(&context);
  }
  driver().cuDevicePrimaryCtxRelease(device);
  return trial;
}

CUCTX_DETAIL_COLD_END
