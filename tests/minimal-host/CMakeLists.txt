# It links the layers up to exec/ and none above them, so a call upward is a linker error here.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_executable(minimal-host-test ${sources})
target_include_directories(minimal-host-test PRIVATE .)
target_link_libraries(minimal-host-test PRIVATE opdock-minimal-host GTest::gtest_main)
target_compile_options(minimal-host-test PRIVATE -O0)
target_compile_definitions(minimal-host-test PRIVATE OPDOCK_PLUGIN_DIR="${OPDOCK_PLUGIN_DIR}")
set_target_properties(minimal-host-test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ..)
add_test(NAME minimal-host COMMAND minimal-host-test --gtest_brief=1)
