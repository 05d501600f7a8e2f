# The test calls the function of each file in ops/ by itself, so it links the plugins' objects.
opdock_add_tests(families)
foreach(plugin std-ops cpu-portable)
  target_sources(families-test PRIVATE "$<FILTER:$<TARGET_OBJECTS:${plugin}>,EXCLUDE,/plugin[.]cc>")
  target_include_directories(families-test PRIVATE
    "${PROJECT_BINARY_DIR}/plugins/${plugin}/generated")
  target_link_libraries(families-test PRIVATE "$<TARGET_PROPERTY:${plugin},LINK_LIBRARIES>")
endforeach()
