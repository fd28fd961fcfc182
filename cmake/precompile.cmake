# Compiles the headers after `pattern` once, for the sources of `target` that have a line which matches it. The others are light,
# and would only get slower. clang-tidy still reads each file alone, and so finds a missing include.
function(cuctx_precompile target pattern)
  target_precompile_headers(${target} PRIVATE ${ARGN})
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    file(STRINGS ${source} matches REGEX "${pattern}" LIMIT_COUNT 1)
    if(NOT matches)
      set_source_files_properties(${source} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
    endif()
  endforeach()
endfunction()
