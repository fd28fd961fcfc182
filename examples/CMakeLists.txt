foreach(name IN ITEMS demo research migrate_after bad_index)
  add_executable(${name} ${name}.cu)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PRIVATE cuctx::compiled)
endforeach()
add_executable(migrate_before migrate_before.cu)

add_executable(ordinary ordinary.cu)
target_link_libraries(ordinary PRIVATE cuctx::all_launches CUDA::cublas)
