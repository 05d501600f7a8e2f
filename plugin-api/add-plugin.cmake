# opdock_add_plugin(NAME SOURCES...) builds NAME.so, which exports od_plugin_query and nothing else.
function(opdock_add_plugin name)
  set(exports "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/plugin.map")
  add_library(${name} MODULE ${ARGN})
  target_link_libraries(${name} PRIVATE opdock::plugin-api)
  # Hidden visibility alone would still export GCC's unique symbols. Two builds of a plugin would
  # share those, and the first would never unload.
  target_link_options(${name} PRIVATE "LINKER:--version-script=${exports}" "LINKER:--as-needed")
  set_target_properties(${name} PROPERTIES
    PREFIX ""
    C_VISIBILITY_PRESET hidden
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON
    LINK_DEPENDS "${exports}")
  if(OPDOCK_PLUGIN_DIR)
    set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${OPDOCK_PLUGIN_DIR}")
  endif()
endfunction()
