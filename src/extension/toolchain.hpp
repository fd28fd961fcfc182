// What prebuilt code must have in common with an extension. `cuctx.extension` reads this text in the archive,
// and again as the extension's compiler expands it.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cuctx/detail/base/config.hpp>

// clang-format off
[[gnu::used]] static const char toolchain[] = CUCTX_DETAIL_QUOTE(cuctx_toolchain(
    cuda=CUDART_VERSION string_abi=_GLIBCXX_USE_CXX11_ABI debug=_GLIBCXX_DEBUG libstdcxx=_GLIBCXX_RELEASE
    glibc=__GLIBC_MINOR__));
// clang-format on
