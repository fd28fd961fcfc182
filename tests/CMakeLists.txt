cuctx_need_doctest()
cuctx_need_json()

# Every tests/host/*_test.cpp and tests/gpu/*_test.cu is a part of one of the two programs below.
file(GLOB host_sources CONFIGURE_DEPENDS host/*_test.cpp)
file(GLOB gpu_sources CONFIGURE_DEPENDS gpu/*_test.cu)

add_library(test_fixtures STATIC support/fixtures.cpp)
target_include_directories(test_fixtures PUBLIC ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR})
target_compile_definitions(test_fixtures PUBLIC CUCTX_TEST_SOURCE_DIR="${CMAKE_CURRENT_SOURCE_DIR}"
                                                CUCTX_TEST_BINARY_DIR="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
target_link_libraries(test_fixtures PUBLIC cuctx::compiled PRIVATE nlohmann_json::nlohmann_json)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS fixtures/dumps.tar.xz)
file(ARCHIVE_EXTRACT INPUT ${CMAKE_CURRENT_SOURCE_DIR}/fixtures/dumps.tar.xz DESTINATION ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/dumps)

add_library(test_support STATIC support/main.cpp support/simulated_graphs.cpp)
target_link_libraries(test_support PUBLIC test_fixtures doctest::doctest)

# Makes each test case of a doctest program a CTest test, with a process of its own.
function(cuctx_add_cases target label)
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${target}_cases.cmake)
  file(GENERATE OUTPUT ${script} CONTENT
       "set(program \"$<TARGET_FILE:${target}>\")\nset(label ${label})\ninclude(\"${PROJECT_SOURCE_DIR}/tests/support/cases.cmake\")\n")
  set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${script})
endfunction()

# Stands between a program and the runtime calls that a launch makes.
add_library(simulated_runtime OBJECT support/simulated_runtime.cpp)
target_link_libraries(simulated_runtime PUBLIC test_support)
foreach(name IN ITEMS PeekAtLastError GetLastError GetFuncBySymbol LaunchKernel LaunchKernelExC StreamSynchronize
                      GraphInstantiateWithFlags GraphExecDestroy GraphLaunch)
  target_link_options(simulated_runtime INTERFACE LINKER:--wrap=cuda${name})
endforeach()

# These include another library before cuctx, and that order is part of what they test.
foreach(name IN ITEMS check format library_call refusal status)
  set_source_files_properties(host/${name}_test.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
endforeach()
function(cuctx_precompile_support target)
  cuctx_precompile(${target} "^#include \"support/" support/reports.hpp)
endfunction()

add_executable(host_tests ${host_sources})
cuctx_precompile_support(host_tests)
target_link_libraries(host_tests PRIVATE simulated_runtime)
list(GET CUDAToolkit_INCLUDE_DIRS 0 cuda_include)
target_compile_definitions(host_tests PRIVATE CUCTX_TEST_CUDA_INCLUDE_DIR="${cuda_include}"
                                              CUCTX_TEST_CUDA_STUB="${CUDAToolkit_LIBRARY_DIR}/stubs/libcuda.so")
cuctx_add_cases(host_tests host)

# The tests of the logic, with all of cuctx compiled under the sanitizer too.
option(CUCTX_SANITIZED_TESTS "Also build the host tests under the sanitizers" OFF)
function(cuctx_add_sanitized label sanitizers)
  set(target host_tests_${label})
  list(TRANSFORM ARGN REPLACE ".+" "host/\\0_test.cpp" OUTPUT_VARIABLE sources)
  add_executable(${target} ${sources} ${PROJECT_SOURCE_DIR}/src/cuctx.cpp)
  target_compile_options(${target} PRIVATE -fsanitize=${sanitizers} -fno-sanitize-recover=all -g1)
  target_link_options(${target} PRIVATE -fsanitize=${sanitizers})
  target_compile_definitions(${target} PRIVATE $<TARGET_PROPERTY:host_tests,COMPILE_DEFINITIONS>)
  target_link_libraries(${target} PRIVATE simulated_runtime)
  cuctx_precompile_support(${target})
  cuctx_add_cases(${target} ${label})
endfunction()
if(CUCTX_SANITIZED_TESTS)
  cuctx_add_sanitized(address address,undefined history property graph scope check rule doctor launch format c_string thread watchdog kernel_name
                      dump site_rule)
  cuctx_add_sanitized(thread thread history scope check thread)
endif()

add_executable(gpu_tests ${gpu_sources} gpu/host_file.cpp)
target_link_libraries(gpu_tests PRIVATE test_support CUDA::cublas CUDA::cufft)
set_source_files_properties(gpu/cause_test.cu PROPERTIES COMPILE_OPTIONS --extended-lambda)
if(CUCTX_CUPTI_INCLUDE_DIR)
  add_library(simulated_cupti MODULE programs/simulated_cupti.cpp)
  set_target_properties(simulated_cupti PROPERTIES OUTPUT_NAME cupti-simulated LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  target_include_directories(simulated_cupti SYSTEM PRIVATE ${CUCTX_CUPTI_INCLUDE_DIR} ${CUDAToolkit_INCLUDE_DIRS})
  add_dependencies(host_tests simulated_cupti)
  target_sources(host_tests PRIVATE host/watch.cpp)
  target_include_directories(host_tests SYSTEM PRIVATE ${CUCTX_CUPTI_INCLUDE_DIR})
  target_sources(gpu_tests PRIVATE gpu/watch.cu)
  target_include_directories(gpu_tests SYSTEM PRIVATE ${CUCTX_CUPTI_INCLUDE_DIR})
endif()
cuctx_add_cases(gpu_tests gpu)

include(programs/tests.cmake)
