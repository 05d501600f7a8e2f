include("${CMAKE_CURRENT_LIST_DIR}/opdock-targets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/add-plugin.cmake")

# opdock::opdock and opdock::cpp, unless only the plugin API is installed.
if(EXISTS "${CMAKE_CURRENT_LIST_DIR}/opdock-host-targets.cmake")
  find_package(fmt QUIET)  # only opdock::cpp needs it
  include("${CMAKE_CURRENT_LIST_DIR}/opdock-host-targets.cmake")
endif()
