set(OPDOCK_PLUGIN_DIR "${CMAKE_CURRENT_BINARY_DIR}")
opdock_add_plugin(planted planted.cc)
target_compile_options(planted PRIVATE -O0)
