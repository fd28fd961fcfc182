# Defines cuctx::cuctx, which is header-only; cuctx::compiled, which compiles the cold code once; and
# cuctx::all_launches, which also records every launch of the binary that links it.
function(cuctx_add_targets include_folder source_folder)
  string(TOLOWER "${CMAKE_CUDA_RUNTIME_LIBRARY}" runtime)
  add_library(cuctx INTERFACE)
  add_library(cuctx::cuctx ALIAS cuctx)
  target_include_directories(cuctx INTERFACE ${include_folder})
  target_compile_features(cuctx INTERFACE cxx_std_17 $<$<BOOL:${CMAKE_CUDA_COMPILER_LOADED}>:cuda_std_17>)
  target_link_libraries(cuctx INTERFACE fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
  if(runtime STREQUAL "shared")
    target_link_libraries(cuctx INTERFACE CUDA::cudart)
  else()
    target_link_libraries(cuctx INTERFACE CUDA::cudart_static)
  endif()

  add_library(cuctx_compiled STATIC EXCLUDE_FROM_ALL ${source_folder}/cuctx.cpp)
  add_library(cuctx::compiled ALIAS cuctx_compiled)
  set_target_properties(cuctx_compiled PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_definitions(cuctx_compiled PUBLIC CUCTX_SEPARATE)
  target_link_libraries(cuctx_compiled PUBLIC cuctx)

  # GCC comes with libbacktrace.
  include(CheckCXXSourceCompiles)
  set(CMAKE_REQUIRED_LIBRARIES backtrace)
  check_cxx_source_compiles("#include <backtrace.h>\nint main() { return !backtrace_create_state(0, 0, 0, 0); }" CUCTX_HAS_BACKTRACE)

  add_library(cuctx_all_launches STATIC EXCLUDE_FROM_ALL ${source_folder}/all_launches.cpp)
  add_library(cuctx::all_launches ALIAS cuctx_all_launches)
  set_target_properties(cuctx_all_launches PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
  target_compile_definitions(cuctx_all_launches PRIVATE CUCTX_HAS_BACKTRACE=$<BOOL:${CUCTX_HAS_BACKTRACE}>)
  target_link_libraries(cuctx_all_launches PUBLIC cuctx_compiled PRIVATE $<$<BOOL:${CUCTX_HAS_BACKTRACE}>:backtrace>)
  # A launch's line comes from its stack, in which a tail call would leave no frame.
  target_compile_options(cuctx_all_launches INTERFACE $<$<COMPILE_LANGUAGE:C,CXX,CUDA>:-g>
                         $<$<COMPILE_LANGUAGE:C,CXX,CUDA>:$<$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>:-Xcompiler=>-fno-optimize-sibling-calls>)
  file(STRINGS ${source_folder}/all_launches/linker_options options)
  list(TRANSFORM options REPLACE ".+" "$<HOST_LINK:LINKER:\\0>")
  target_link_options(cuctx_all_launches INTERFACE ${options})
endfunction()
