# The `cuctx` command, and libcuctx.so: the C interface, the watch of `cuctx run`, and call stacks.
find_path(CUCTX_CUPTI_INCLUDE_DIR cupti.h HINTS ${CUDAToolkit_INCLUDE_DIRS} ${CUDAToolkit_LIBRARY_ROOT}/extras/CUPTI/include
          ${CUDAToolkit_BIN_DIR}/../extras/CUPTI/include)
find_path(CUCTX_NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h HINTS ${CUDAToolkit_INCLUDE_DIRS})

# These carry their own copy of fmt, so that they run where it isn't installed.
add_library(cuctx_with_fmt INTERFACE)
target_link_libraries(cuctx_with_fmt INTERFACE cuctx::compiled fmt::fmt-header-only)
target_link_options(cuctx_with_fmt INTERFACE LINKER:--as-needed)

# None of cuctx's own, whose names could clash in a file that doesn't include them.
set(third_party_headers <cuda.h> <cuda_runtime.h> <fmt/format.h> <algorithm> <atomic> <chrono> <memory> <optional> <string> <vector>)

set(embedded ${PROJECT_SOURCE_DIR}/python/pytorch.ini ${PROJECT_SOURCE_DIR}/python/agent.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${embedded})
file(READ ${PROJECT_SOURCE_DIR}/python/pytorch.ini pytorch_knowledge)
file(READ ${PROJECT_SOURCE_DIR}/python/agent.py agent_source)
configure_file(library/embedded.cpp.in embedded.cpp @ONLY)

file(GLOB library_parts CONFIGURE_DEPENDS library/job/*.cpp library/python/*.cpp library/pytorch/*.cpp library/stacks/*.cpp)
add_library(cuctx_library SHARED library/c_interface.cpp library/bypass.cpp library/interposer.cpp library/late_watch.cpp library/late_marks.cpp
            library/allocation.cpp library/call_arguments.cpp library/missing_code.cpp library/driver_output.cpp
            library/fatal_error.cpp library/held_text.cpp library/abort_text.cpp library/dump.cpp library/loaded_runtime.cpp
            ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp ${library_parts})
set_target_properties(cuctx_library PROPERTIES OUTPUT_NAME cuctx LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
target_link_libraries(cuctx_library PRIVATE cuctx_with_fmt)
target_link_options(cuctx_library PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/library/exports.map LINKER:-z,nodelete)
target_sources(cuctx_library PRIVATE library/status_text.cpp)
target_link_options(cuctx_library PRIVATE LINKER:--wrap=cudaGetErrorString)
# A launch finds this code cold. Both flags shorten its many small copies and calls.
include(CheckCompilerFlag)
check_compiler_flag(CXX -mstringop-strategy=libcall CUCTX_HAS_STRINGOP_STRATEGY)
if(CUCTX_HAS_STRINGOP_STRATEGY)
  target_compile_options(cuctx_library PRIVATE -mstringop-strategy=libcall -fno-plt)
endif()
# It is loaded along with the driver, so it must not depend on which C++ library the program has.
include(CheckLinkerFlag)
check_linker_flag(CXX -static-libstdc++ CUCTX_HAS_STATIC_LIBSTDCXX)
if(CUCTX_HAS_STATIC_LIBSTDCXX)
  target_link_options(cuctx_library PRIVATE -static-libstdc++)
endif()

if(CUCTX_HAS_BACKTRACE)
  target_link_libraries(cuctx_library PRIVATE backtrace)
  # So that it reads one binary at a time: see stacks/native_debug_info.cpp.
  target_link_options(cuctx_library PRIVATE LINKER:--wrap=dl_iterate_phdr)
else()
  message(STATUS "cuctx: libbacktrace was not found, so native frames will have no lines")
endif()
target_compile_definitions(cuctx_library PRIVATE CUCTX_HAS_BACKTRACE=$<BOOL:${CUCTX_HAS_BACKTRACE}>
                                                 CUCTX_HAS_CUPTI=$<BOOL:${CUCTX_CUPTI_INCLUDE_DIR}>)
if(CUCTX_CUPTI_INCLUDE_DIR)
  target_include_directories(cuctx_library SYSTEM PRIVATE ${CUCTX_CUPTI_INCLUDE_DIR})
else()
  message(STATUS "cuctx: cupti.h was not found, so the Python package will have no `cuctx.watch()`")
endif()
if(CUCTX_NVTX_INCLUDE_DIR)
  target_sources(cuctx_library PRIVATE library/nvtx_ranges.cpp)
  target_include_directories(cuctx_library SYSTEM PRIVATE ${CUCTX_NVTX_INCLUDE_DIR})
endif()
cuctx_precompile(cuctx_library "^#include <cuctx/.*hpp>" ${third_party_headers})

# What `cuctx.extension` links into a Python extension. It builds the same from the installed sources where this can't serve.
configure_file(extension/agent_source.hpp.in extension/agent_source.hpp @ONLY)
add_library(cuctx_extension STATIC extension/exceptions.cpp $<TARGET_OBJECTS:cuctx_compiled>)
set_target_properties(cuctx_extension PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(cuctx_extension PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/extension)
target_link_libraries(cuctx_extension PRIVATE cuctx::compiled)

add_subdirectory(command)

if(CUCTX_INSTALL)
  install(TARGETS cuctx_command cuctx_library)
endif()
if(CUCTX_INSTALL AND SKBUILD)
  set_target_properties(cuctx_all_launches PROPERTIES EXCLUDE_FROM_ALL OFF)
  install(TARGETS cuctx_extension cuctx_all_launches)
  install(FILES cuctx.cpp extension/exceptions.cpp extension/exports.map extension/python.hpp extension/toolchain.hpp
                ${CMAKE_CURRENT_BINARY_DIR}/extension/agent_source.hpp DESTINATION share/extension)
  include(${PROJECT_SOURCE_DIR}/cmake/licences.cmake)
endif()
