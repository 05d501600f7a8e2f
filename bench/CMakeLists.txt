find_package(benchmark REQUIRED)

set(OPDOCK_PLUGIN_DIR "${CMAKE_CURRENT_BINARY_DIR}")
opdock_add_plugin(increment increment_plugin.cc)

add_executable(opdock-bench kernel_call.cc limits.cc scaling.cc swap.cc)
set_source_files_properties(limits.cc PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)
add_dependencies(opdock-bench increment plugins)
target_link_libraries(opdock-bench PRIVATE opdock::opdock benchmark::benchmark_main ${CMAKE_DL_LIBS})
target_compile_definitions(opdock-bench PRIVATE INCREMENT_PLUGIN="$<TARGET_FILE:increment>")

# What python_cost.py holds Python against.
add_executable(call-cost call_cost.cc)
add_dependencies(call-cost plugins)
target_link_libraries(call-cost PRIVATE opdock::opdock)

add_executable(many-cores many_cores.cc)
add_dependencies(many-cores plugins)
target_link_libraries(many-cores PRIVATE opdock-io)

add_executable(cliffs cliffs.cc)
add_dependencies(cliffs plugins)
target_link_libraries(cliffs PRIVATE opdock-io)

# What serve.py holds the server against. It builds this itself, as that takes long.
if(TARGET opdock-serve)
  find_package(Boost 1.74 REQUIRED)
  find_package(Threads REQUIRED)
  add_executable(constant-reply EXCLUDE_FROM_ALL constant_reply.cc)
  target_link_libraries(constant-reply PRIVATE Boost::headers Threads::Threads)
endif()
