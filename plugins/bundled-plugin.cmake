# What the bundled plugins' builds share. Each is also a project of its own, which builds against an
# installed plugin-api:  cmake -S plugins/NAME -B DIR -DCMAKE_PREFIX_PATH=PREFIX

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
