# What the bundled plugins' builds share. Each is also a project of its own, which builds against an
# installed plugin-api:  cmake -S plugins/NAME -B DIR -DCMAKE_PREFIX_PATH=PREFIX

include("${CMAKE_CURRENT_LIST_DIR}/../cmake/precompile.cmake")
if(NOT TARGET opdock::plugin-api)
  find_package(opdock REQUIRED)
  include("${CMAKE_CURRENT_LIST_DIR}/../cmake/version.cmake")
endif()

# Builds a plugin from every .cc file under the current folder. "common/..." is on its include path.
function(opdock_add_bundled_plugin name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  opdock_add_plugin(${name} ${sources})
  target_include_directories(${name} PRIVATE . "${CMAKE_CURRENT_FUNCTION_LIST_DIR}")
  target_compile_definitions(${name} PRIVATE OPDOCK_VERSION="${OPDOCK_VERSION}")
endfunction()

# opdock_list_op_files(TARGET NAMESPACE [CONTEXT]) generates "NAMESPACE/op_files.h", whose
# RegisterOps calls one function for each .cc file in ops/. The file defines it, under the name of
# its path: ops/pooling.cc has RegisterPooling, and ops/images/resize.cc has RegisterImagesResize.
# Each takes the od::Plugin, and then a reference to the struct CONTEXT if that is given.
function(opdock_list_op_files target namespace)
  set(parameters "od::Plugin& plugin")
  set(arguments "plugin")
  if(ARGN)
    set(context_declaration "struct ${ARGN};")
    string(APPEND parameters ", const ${ARGN}& context")
    string(APPEND arguments ", context")
  endif()

  set(family_list "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/families.txt")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${family_list}")
  file(STRINGS "${family_list}" families REGEX "^[a-z]")
  list(TRANSFORM families REPLACE " .*" "")

  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/ops"
    ops/*.cc ops/*.h)
  foreach(file IN LISTS files)
    string(REGEX MATCH "^[^/.]+" family "${file}")
    if(NOT family IN_LIST families)
      message(FATAL_ERROR "ops/${file} is of no family in ${family_list}. Name it after one, or "
        "add a family there. Code that families share belongs beside ops/.")
    endif()
    if(NOT file MATCHES "^(.*)\\.cc$")
      continue()
    endif()
    set(name "${CMAKE_MATCH_1}")
    opdock_camel_case(function "register_${name}")
    string(APPEND declarations "void ${function}(${parameters});\n")
    string(APPEND entries "    {\"${name}\", ${function}},\n")
  endforeach()

  set(generated "${CMAKE_CURRENT_BINARY_DIR}/generated")
  configure_file("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/op_files.h.in"
    "${generated}/${namespace}/op_files.h" @ONLY)
  target_include_directories(${target} PUBLIC "${generated}")
endfunction()

# Sets `result` to the words of `text`, each with a capital: "a_b/c" gives "ABC".
function(opdock_camel_case result text)
  string(REGEX MATCHALL "[a-z0-9]+" words "${text}")
  set(joined "")
  foreach(word IN LISTS words)
    string(SUBSTRING "${word}" 0 1 initial)
    string(SUBSTRING "${word}" 1 -1 rest)
    string(TOUPPER "${initial}" initial)
    string(APPEND joined "${initial}${rest}")
  endforeach()
  set(${result} "${joined}" PARENT_SCOPE)
endfunction()
