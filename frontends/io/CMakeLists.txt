# Files and tensors in and out, for the `opdock` program and for conform.
find_package(fmt REQUIRED)

add_library(opdock-io STATIC elements.cc files.cc npy.cc)
target_include_directories(opdock-io PUBLIC ..)
target_link_libraries(opdock-io PUBLIC opdock::opdock fmt::fmt)

# Gives a target the files of a folder that match a pattern, through a function of embedded.h.
function(opdock_embed target function folder pattern)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS "${folder}/${pattern}")
  set(script "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/embed.cmake")
  set(source "${CMAKE_CURRENT_BINARY_DIR}/${function}.cc")
  add_custom_command(OUTPUT "${source}" DEPENDS ${files} "${script}" VERBATIM COMMAND
    "${CMAKE_COMMAND}" -DFUNCTION=${function} "-DFOLDER=${folder}" "-DPATTERN=${pattern}"
    "-DOUTPUT=${source}" -P "${script}")
  target_sources(${target} PRIVATE "${source}")
  set_source_files_properties("${source}" PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()
