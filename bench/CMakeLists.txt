# Built only on request, since they mean something only in a Release build.
add_library(bench_in_library SHARED EXCLUDE_FROM_ALL in_library.cu)
target_link_libraries(bench_in_library PRIVATE cuctx::compiled)
set_target_properties(bench_in_library PROPERTIES CUDA_VISIBILITY_PRESET hidden)
add_library(bench_linked SHARED EXCLUDE_FROM_ALL linked.cu)
target_link_libraries(bench_linked PRIVATE cuctx::all_launches)
set_target_properties(bench_linked PROPERTIES CUDA_VISIBILITY_PRESET hidden)

add_executable(bench EXCLUDE_FROM_ALL main.cpp host_costs.cpp launch_costs.cu kernel_costs.cu memory.cu)
target_include_directories(bench PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(bench PRIVATE cuctx::compiled doctest::doctest bench_in_library bench_linked)

add_executable(bench_dump_worker EXCLUDE_FROM_ALL dump_worker.cu)
target_compile_definitions(bench_dump_worker PRIVATE CUCTX_DUMP)
target_link_libraries(bench_dump_worker PRIVATE cuctx::compiled)
add_dependencies(bench bench_dump_worker)
