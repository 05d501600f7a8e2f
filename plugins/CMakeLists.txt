option(OPDOCK_ONEDNN "Build the cpu-onednn plugin" ON)

set(bundled std-ops cpu-portable checkpoint)
if(OPDOCK_ONEDNN)
  list(APPEND bundled cpu-onednn)
endif()
foreach(plugin IN LISTS bundled)
  add_subdirectory(${plugin})
endforeach()

# Nothing links a plugin, so whoever needs them all asks for this.
add_custom_target(plugins DEPENDS ${bundled})
