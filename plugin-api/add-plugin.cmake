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

# opdock_install_plugin(NAME [LIBRARIES...]) installs the plugin into lib/opdock/NAME, where opdock
# finds it by name, and its private shared libraries beside it: targets, or paths of files.
function(opdock_install_plugin name)
  set(destination lib/opdock/${name})
  # Unlike a RUNPATH, an RPATH also serves the libraries' own needs, and precedes LD_LIBRARY_PATH.
  target_link_options(${name} PRIVATE "LINKER:--disable-new-dtags")
  set_property(TARGET ${name} APPEND PROPERTY INSTALL_RPATH "$ORIGIN")
  install(TARGETS ${name} LIBRARY DESTINATION ${destination})
  foreach(library IN LISTS ARGN)
    if(NOT TARGET "${library}")
      cmake_path(ABSOLUTE_PATH library)
      install(CODE "file(INSTALL [[${library}]]
        DESTINATION \"\${CMAKE_INSTALL_PREFIX}/${destination}\" FOLLOW_SYMLINK_CHAIN)")
      continue()
    endif()
    get_target_property(is_imported ${library} IMPORTED)
    if(is_imported)
      install(IMPORTED_RUNTIME_ARTIFACTS ${library} LIBRARY DESTINATION ${destination})
    else()
      install(TARGETS ${library} LIBRARY DESTINATION ${destination} NAMELINK_SKIP)
    endif()
  endforeach()
endfunction()
