add_subdirectory(cuda/emulator)

# This program also runs on a GPU, so it must not link the emulator.
opdock_add_tests(cuda opdock::cpp)
add_dependencies(cuda-test cuda-emulated)

file(GLOB sources CONFIGURE_DEPENDS cuda/machine/*.cc)
add_executable(cuda-machine-test ${sources})
target_link_libraries(cuda-machine-test PRIVATE test-support opdock::cpp cuda-host cuda-emulator)
set_target_properties(cuda-machine-test PROPERTIES RUNTIME_OUTPUT_DIRECTORY .)
add_dependencies(cuda-machine-test cuda-emulated fashion-mnist)
add_test(NAME cuda-machine COMMAND cuda-machine-test --gtest_brief=1)
