file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(tensorflow SHARED ${sources})
target_link_libraries(tensorflow PRIVATE opdock::opdock)
target_link_options(tensorflow PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/tensorflow.map")
set_target_properties(tensorflow PROPERTIES
  SOVERSION 2 LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/tensorflow.map")
