include("${CMAKE_CURRENT_LIST_DIR}/opdock-targets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/add-plugin.cmake")
