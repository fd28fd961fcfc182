// What the driver says of a device and of a kernel.
#pragma once

#include "driver.hpp"

CUCTX_DETAIL_COLD_BEGIN

inline int driver_version() {
  int version = 0;
  driver().cuDriverGetVersion(&version);
  return version;
}

/// 0 if the driver doesn't answer.
inline int device_attribute(CUdevice device, CUdevice_attribute attribute) {
  int value = 0;
  return driver().cuDeviceGetAttribute(&value, attribute, device) == CUDA_SUCCESS ? value : 0;
}

struct kernel_attributes {
  bool known = false;
  int values[CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED + 1] = {};  ///< By CUfunction_attribute.
};

inline kernel_attributes attributes_of(CUfunction function) {
  const relaxed_capture relaxed;
  kernel_attributes found;
  for (int i = 0; function != nullptr && i <= CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED; ++i) {
    if (driver().cuFuncGetAttribute(&found.values[i], static_cast<CUfunction_attribute>(i), function) !=
        CUDA_SUCCESS)
      break;
    found.known = i >= CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
  }
  return found;
}

/// Null if the device has no code for it.
inline CUfunction function_of(const void* host_function) {
  const relaxed_capture relaxed;
  cudaFunction_t function = nullptr;
  if (cudaGetFuncBySymbol(&function, host_function) == cudaSuccess) return function;
  cudaGetLastError();
  return nullptr;
}

CUCTX_DETAIL_COLD_END
