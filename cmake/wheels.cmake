# Under pip, takes a dependency from the wheels that pyproject.toml requires. A function whose wheel is missing, as it may be
# with --no-build-isolation, defines nothing.

# Sets `result` to the one of Python's package folders that has `file`, or to a false value.
function(cuctx_find_in_wheels result file)
  set(${result} "" PARENT_SCOPE)
  if(NOT SKBUILD)
    return()
  endif()
  execute_process(COMMAND ${Python_EXECUTABLE} -c "import sys; print(*filter(None, sys.path), sep=';', end='')" OUTPUT_VARIABLE folders)
  foreach(folder IN LISTS folders)
    if(EXISTS ${folder}/${file})
      set(${result} ${folder} PARENT_SCOPE)
      return()
    endif()
  endforeach()
endfunction()

function(cuctx_cuda_from_wheels)
  cuctx_find_in_wheels(site nvidia/cu13/lib/libcudart_static.a)
  set(root ${site}/nvidia/cu13)
  if(NOT site OR NOT EXISTS ${root}/include/crt/host_config.h)
    return()
  endif()
  message(STATUS "cuctx: taking CUDA from NVIDIA's wheels")
  add_library(CUDA::cudart_static STATIC IMPORTED GLOBAL)
  set_target_properties(CUDA::cudart_static PROPERTIES IMPORTED_LOCATION ${root}/lib/libcudart_static.a)
  target_include_directories(CUDA::cudart_static INTERFACE ${root}/include)
  target_link_libraries(CUDA::cudart_static INTERFACE Threads::Threads ${CMAKE_DL_LIBS} rt)
  set(CUDAToolkit_INCLUDE_DIRS ${root}/include PARENT_SCOPE)
endfunction()

# The makers of fmt and nlohmann/json publish no wheels. Of those that others publish, only the headers are used, and only
# if they are the makers' release byte for byte. `digest` is the SHA-256 of the files in `library`, joined in the order of their paths.
function(cuctx_headers_from_wheel target include library digest)
  cuctx_find_in_wheels(site ${include}/${library})
  if(NOT site)
    return()
  endif()
  file(GLOB_RECURSE headers ${site}/${include}/${library}/*)
  execute_process(COMMAND ${CMAKE_COMMAND} -E cat ${headers} OUTPUT_FILE ${PROJECT_BINARY_DIR}/${library}-headers)
  file(SHA256 ${PROJECT_BINARY_DIR}/${library}-headers found)
  if(NOT found STREQUAL digest)
    message(STATUS "cuctx: not using ${site}/${include}/${library}, which differs from the release that pyproject.toml names")
    return()
  endif()
  message(STATUS "cuctx: taking the headers of ${library} from its wheel")
  add_library(${target} INTERFACE IMPORTED GLOBAL)
  target_include_directories(${target} INTERFACE ${site}/${include})
  # Its assertions would name pip's temporary folder.
  target_compile_options(${target} INTERFACE -fmacro-prefix-map=${site}/${include}/=)
endfunction()

function(cuctx_fmt_from_wheel)
  cuctx_headers_from_wheel(fmt::fmt cmeel.prefix/include fmt df42f004bee774828357bf12321aa18428c5fd6ad6e610be6ea9025d7a47a553)
  # Nothing that pip builds links fmt's library.
  if(TARGET fmt::fmt)
    add_library(fmt::fmt-header-only INTERFACE IMPORTED GLOBAL)
    get_target_property(headers fmt::fmt INTERFACE_INCLUDE_DIRECTORIES)
    target_include_directories(fmt::fmt-header-only INTERFACE ${headers})
    target_compile_definitions(fmt::fmt-header-only INTERFACE FMT_HEADER_ONLY=1)
  endif()
endfunction()

function(cuctx_json_from_wheel)
  cuctx_headers_from_wheel(nlohmann_json::nlohmann_json nlohmann_json/include nlohmann
                           4a78a2f660ce79cb42c9fb6ae056df2bf2959ba78740077f9bab1d0ddbdd4f45)
endfunction()
