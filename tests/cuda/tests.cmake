add_subdirectory(cuda/emulator)

# This program also runs on a GPU, so it must not link the emulator.
opdock_add_tests(cuda opdock::cpp)
target_sources(cuda-test PRIVATE support/device_tests.cc)
add_dependencies(cuda-test cuda-emulated)
if(OPDOCK_SANITIZE)
  # A sanitizer's dlopen knows nothing of the caller's RPATH.
  set_tests_properties(cuda PROPERTIES
    ENVIRONMENT "LD_LIBRARY_PATH=${CMAKE_CURRENT_BINARY_DIR}/cuda/emulator")
endif()

foreach(folder machine parts)
  file(GLOB sources CONFIGURE_DEPENDS cuda/${folder}/*.cc)
  add_executable(cuda-${folder}-test ${sources})
  target_link_libraries(cuda-${folder}-test PRIVATE test-support cuda-host)
  set_target_properties(cuda-${folder}-test PROPERTIES RUNTIME_OUTPUT_DIRECTORY .)
  add_test(NAME cuda-${folder} COMMAND cuda-${folder}-test --gtest_brief=1)
endforeach()
find_package(CUDAToolkit REQUIRED)
target_compile_definitions(cuda-parts-test PRIVATE OPDOCK_PTXAS="${CUDAToolkit_BIN_DIR}/ptxas")
add_dependencies(cuda-parts-test cuda)
target_link_libraries(cuda-machine-test PRIVATE opdock::cpp cuda-emulator)
add_dependencies(cuda-machine-test cuda-emulated fashion-mnist)
