# Each folder vX.Y holds what users of that release had. Its programs and data never change.
opdock_add_tests(compat)
add_executable(v0.1-client-c compat/v0.1/client.c)
target_link_libraries(v0.1-client-c PRIVATE tensorflow)
add_executable(v0.1-client-cpp compat/v0.1/client.cc)
target_link_libraries(v0.1-client-cpp PRIVATE opdock::cpp)
target_compile_options(v0.1-client-cpp PRIVATE -O0)
set_target_properties(v0.1-client-c v0.1-client-cpp PROPERTIES RUNTIME_OUTPUT_DIRECTORY .)
add_dependencies(compat-test v0.1-client-c v0.1-client-cpp)
