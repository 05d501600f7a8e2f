# Not among the installed plugins: only `opdock conform` can load it.
set(OPDOCK_PLUGIN_DIR "${OPDOCK_PLUGIN_DIR}/conform")
opdock_add_plugin(conform-relay relay.c)
file(RELATIVE_PATH relay "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}" "${OPDOCK_PLUGIN_DIR}/conform-relay.so")

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(opdock-conform STATIC ${sources})
add_dependencies(opdock-conform conform-relay)
opdock_embed(opdock-conform RecipeFiles "${PROJECT_SOURCE_DIR}/tests/ops" *.txt)
target_compile_definitions(opdock-conform PRIVATE OPDOCK_CONFORM_RELAY="${relay}")
target_link_libraries(opdock-conform PUBLIC opdock-io ${CMAKE_DL_LIBS})

# A run's time goes into the kernels and into values.cc, and a build's into the same few headers.
set_target_properties(opdock-conform PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 5)
target_compile_options(opdock-conform PRIVATE -O0)
set_source_files_properties(values.cc PROPERTIES COMPILE_OPTIONS -O2)
