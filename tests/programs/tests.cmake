# Programs that tests run, because each needs flags or a way of ending of its own.
function(cuctx_add_program name source)
  add_executable(${name} programs/${source})
  target_link_libraries(${name} PRIVATE test_fixtures)
  add_dependencies(gpu_tests ${name})
endfunction()

cuctx_add_program(late_free late_free.cu)
foreach(entry IN ITEMS "80;arch-mismatch" "90;arch-specific-target" "90a;unused")
  list(GET entry 0 target)
  list(GET entry 1 fixture)
  cuctx_add_program(built_for_sm${target} one_target.cu)
  set_target_properties(built_for_sm${target} PROPERTIES CUDA_ARCHITECTURES OFF)
  target_compile_options(built_for_sm${target} PRIVATE -gencode=arch=compute_${target},code=sm_${target})
  target_compile_definitions(built_for_sm${target} PRIVATE FIXTURE="${fixture}")
endforeach()

add_executable(many_targets programs/many_targets.cu)
set_target_properties(many_targets PROPERTIES CUDA_ARCHITECTURES OFF)
target_compile_options(many_targets PRIVATE -gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_80,code=compute_80
                       -gencode=arch=compute_90a,code=sm_90a -Xptxas=--suppress-stack-size-warning)
add_dependencies(host_tests many_targets cuctx_command demo)

# With the dump and lines; the same under -G; and with neither, for `cuctx run --dump`.
foreach(name IN ITEMS sited_faults sited_faults_debug sited_faults_plain)
  add_executable(${name} programs/sited_faults.cu)
  target_link_libraries(${name} PRIVATE cuctx::compiled)
  target_compile_options(${name} PRIVATE -Xptxas=--suppress-stack-size-warning)
  add_dependencies(gpu_tests ${name})
endforeach()
target_compile_options(sited_faults PRIVATE -DCUCTX_DUMP -O3 -lineinfo)
target_compile_options(sited_faults_debug PRIVATE -DCUCTX_DUMP -G)
target_compile_options(sited_faults_plain PRIVATE -DCUCTX_DISABLE)

set(cubin ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/chosen_pointers.cubin)
add_custom_command(OUTPUT ${cubin} DEPENDS programs/chosen_pointers.cu
                   COMMAND ${CMAKE_CUDA_COMPILER} -cubin -arch=sm_90 ${CMAKE_CURRENT_SOURCE_DIR}/programs/chosen_pointers.cu -o ${cubin})
add_custom_target(chosen_pointers DEPENDS ${cubin})
add_dependencies(host_tests chosen_pointers)

cuctx_add_program(count_calls count_calls.cu)
target_link_options(count_calls PRIVATE LINKER:--wrap=_Znwm,--wrap=calloc,--wrap=pthread_mutex_lock)

# Built as an extension for CUDA 11 or HIP would be, and with cuctx turned off.
foreach(variant IN ITEMS FALLBACK DISABLE)
  string(TOLOWER built_${variant} name)
  add_executable(${name} programs/plain_checks.cu)
  target_compile_definitions(${name} PRIVATE CUCTX_${variant})
  add_dependencies(gpu_tests ${name})
endforeach()
target_include_directories(built_fallback PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(built_disable PRIVATE cuctx::compiled)

# The disabled build is the control.
foreach(name IN ITEMS random_program random_program_disabled)
  add_executable(${name} programs/random_program.cu)
  target_link_libraries(${name} PRIVATE cuctx::compiled CUDA::cuda_driver)
  add_dependencies(gpu_tests ${name} cuctx_command)
endforeach()
target_compile_definitions(random_program_disabled PRIVATE CUCTX_DISABLE)

# The second is built from the single header, with per-thread streams; the third as another version of cuctx.
foreach(name IN ITEMS first second foreign)
  add_library(${name} MODULE programs/plugin.cu)
  set_target_properties(${name} PROPERTIES CUDA_VISIBILITY_PRESET hidden LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  target_compile_definitions(${name} PRIVATE PLUGIN_NAME="${name}")
  target_link_options(${name} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/programs/plugin.map)
  add_dependencies(host_tests ${name})
endforeach()
target_link_libraries(first PRIVATE cuctx::compiled)
target_include_directories(second PRIVATE ${PROJECT_SOURCE_DIR}/single_include)
target_link_libraries(second PRIVATE fmt::fmt-header-only)
target_compile_options(second PRIVATE --default-stream=per-thread)
target_link_libraries(foreign PRIVATE cuctx::cuctx)
target_compile_definitions(foreign PRIVATE CUCTX_DETAIL_ABI=v9_9)

# These share one runtime, so that the program can launch the libraries' kernels.
add_executable(reload_kernels programs/reload_kernels.cpp)
target_include_directories(reload_kernels PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(reload_kernels PRIVATE CUCTX_SEPARATE)
add_dependencies(reload_kernels cuctx_compiled)
target_link_libraries(reload_kernels PRIVATE $<TARGET_FILE:cuctx_compiled> CUDA::cudart fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
foreach(name IN ITEMS first second)
  add_library(kernel_of_${name} MODULE programs/lone_kernel.cu)
  set_target_properties(kernel_of_${name} PROPERTIES CUDA_RUNTIME_LIBRARY Shared LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  target_compile_definitions(kernel_of_${name} PRIVATE KERNEL=kernel_of_${name})
  add_dependencies(gpu_tests reload_kernels kernel_of_${name})
endforeach()

add_library(failing_constructor MODULE programs/failing_constructor.cpp)
set_target_properties(failing_constructor PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
target_link_libraries(failing_constructor PRIVATE cuctx::compiled)
add_dependencies(host_tests failing_constructor)

add_executable(no_memory_tests programs/no_memory.cpp)
target_link_libraries(no_memory_tests PRIVATE test_support)
cuctx_add_cases(no_memory_tests host)

add_executable(fallback_tests programs/fallback.cpp)
target_compile_definitions(fallback_tests PRIVATE CUCTX_FALLBACK)
target_link_libraries(fallback_tests PRIVATE test_support)
cuctx_add_cases(fallback_tests fallback)
add_dependencies(host_tests no_memory_tests fallback_tests)

add_executable(single_header_tests programs/single_header.cpp)
target_include_directories(single_header_tests PRIVATE ${PROJECT_SOURCE_DIR}/single_include)
target_link_libraries(single_header_tests PRIVATE test_support)
cuctx_add_cases(single_header_tests single_header)

add_executable(unwrapped_sm80 ${PROJECT_SOURCE_DIR}/examples/migrate_before.cu)
set_target_properties(unwrapped_sm80 PROPERTIES CUDA_ARCHITECTURES 80-real)
