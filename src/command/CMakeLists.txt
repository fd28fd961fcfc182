# The `cuctx` command. A subcommand of several files has a folder.
cuctx_need_json()

file(GLOB_RECURSE parts CONFIGURE_DEPENDS *.cpp)
add_executable(cuctx_command ${parts})
set_target_properties(cuctx_command PROPERTIES OUTPUT_NAME cuctx CXX_VISIBILITY_PRESET hidden
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
file(RELATIVE_PATH library_folder ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
target_compile_definitions(cuctx_command PRIVATE CUCTX_LIBRARY_FOLDER="${library_folder}")
target_link_libraries(cuctx_command PRIVATE cuctx_with_fmt nlohmann_json::nlohmann_json)
cuctx_precompile(cuctx_command "^#include" ${third_party_headers} <filesystem> <map>)
add_dependencies(cuctx_command cuctx_library)
# `cuctx show` spends its time in these, and five times as much if they aren't optimized.
set_source_files_properties(show/parse.cpp show/document.cpp PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)

# Most of a file's time goes to the headers that they all share. clang-tidy still reads each alone.
set_target_properties(cuctx_command PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
foreach(group IN ITEMS doctor show)
  file(GLOB_RECURSE members ${group}/*.cpp)
  set_source_files_properties(${members} PROPERTIES UNITY_GROUP ${group})
endforeach()
