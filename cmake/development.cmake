# Settings for cuctx's own tests, examples and benchmarks. Projects that use cuctx never see them.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  # The GPUs of this machine. Without one, any architecture will do for compiling.
  set(CMAKE_CUDA_ARCHITECTURES 90)
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                  OUTPUT_VARIABLE found RESULT_VARIABLE failed ERROR_QUIET)
  string(REGEX MATCHALL "[0-9]+\\.[0-9]" found "${found}")
  if(found AND NOT failed)
    string(REPLACE "." "" CMAKE_CUDA_ARCHITECTURES "${found}")
    list(REMOVE_DUPLICATES CMAKE_CUDA_ARCHITECTURES)
  endif()
endif()
enable_language(CUDA)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# The kernels fault by `assert` in every build type.
add_compile_options(-UNDEBUG)

# GCC spends a sixth of its time on these files in collecting garbage.
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:--param=ggc-min-heapsize=1000000>)

option(CUCTX_WERROR "Treat compiler warnings as errors" OFF)
set(warnings -Wall -Wextra -Wshadow -Wconversion)
if(CUCTX_WERROR)
  list(APPEND warnings -Werror)
  add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:--Werror=all-warnings>)
endif()
list(JOIN warnings "," nvcc_warnings)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${warnings}>" "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=${nvcc_warnings}>")
target_compile_options(cuctx_compiled PRIVATE ${warnings})
target_compile_options(cuctx_all_launches PRIVATE ${warnings})
