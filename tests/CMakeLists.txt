find_package(GTest REQUIRED)

add_library(test-support STATIC support/support.cc)
target_include_directories(test-support PUBLIC . "${PROJECT_SOURCE_DIR}/plugins")
target_link_libraries(test-support PUBLIC opdock::opdock GTest::gmock GTest::gtest_main)
target_compile_definitions(test-support PUBLIC
  OPDOCK_SOURCE_DIR="${PROJECT_SOURCE_DIR}" OPDOCK_BUILD_DIR="${PROJECT_BINARY_DIR}")
target_compile_definitions(test-support PRIVATE OPDOCK_ONEDNN=$<BOOL:${OPDOCK_ONEDNN}>)
if(OPDOCK_SANITIZE)
  target_compile_definitions(test-support PUBLIC OPDOCK_SANITIZED)
  # RE2 never frees its constants, which look like leaks once it is unloaded with a plugin.
  target_link_libraries(test-support PUBLIC -Wl,--push-state,--no-as-needed,-lre2,--pop-state)
endif()
# The work is in the libraries under test, and unoptimized tests compile three times as fast.
target_compile_options(test-support PUBLIC -O0)

# Builds the .cc files of a folder into the program FOLDER-test.
function(opdock_add_tests folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  if(sources)
    add_executable(${folder}-test ${sources})
    target_link_libraries(${folder}-test PRIVATE test-support ${ARGN})
    set_target_properties(${folder}-test PROPERTIES RUNTIME_OUTPUT_DIRECTORY .)
    add_test(NAME ${folder} COMMAND ${folder}-test --gtest_brief=1)
    set_tests_properties(${folder} PROPERTIES TIMEOUT 1800)
  endif()
endfunction()

include(families/tests.cmake)
opdock_add_tests(checkpoint opdock::cpp ${CMAKE_DL_LIBS})
set_target_properties(checkpoint-test PROPERTIES ENABLE_EXPORTS ON)  # see file_hooks.h
if(IS_DIRECTORY /dev/shm)
  # Its thousands of saves take three times as long on a disk.
  set_tests_properties(checkpoint PROPERTIES ENVIRONMENT TMPDIR=/dev/shm)
endif()
if(OPDOCK_ONEDNN)
  opdock_add_tests(cpu-onednn)
endif()

add_subdirectory(plugins)
opdock_add_tests(host)
add_subdirectory(minimal-host)
find_package(nlohmann_json REQUIRED)
opdock_add_tests(frontends tensorflow nlohmann_json::nlohmann_json)
add_executable(tf-process frontends/tf_process.c)
target_include_directories(tf-process PRIVATE ../frontends/tf-c-api/include)
target_link_libraries(tf-process PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(tf-process PROPERTIES RUNTIME_OUTPUT_DIRECTORY .)
add_dependencies(frontends-test tf-process)

add_subdirectory(conform/plugin)
opdock_add_tests(conform)
target_compile_definitions(conform-test PRIVATE PLANTED_PLUGIN="$<TARGET_FILE:planted>")
opdock_add_tests(abi)
include(compat/tests.cmake)
include(fuzz/tests.cmake)
opdock_add_tests(soak opdock::cpp)

opdock_add_tests(cpp opdock::cpp opdock-generator)
if(TARGET op-reference)
  add_dependencies(cpp-test op-reference)
endif()
opdock_add_tests(examples opdock::cpp)
add_dependencies(examples-test fashion-mnist text-classifier word-vectors parallel-workers)

if(OPDOCK_SANITIZE)
  # Only then do they get the sanitizers' C++ runtime, which the libraries need.
  set_target_properties(tf-process v0.1-client-c PROPERTIES LINKER_LANGUAGE CXX)
endif()

# OpenCL drivers and XNNPACK are not built for the sanitizers.
if(NOT OPDOCK_SANITIZE)
  include(examples/plugins.cmake)
  opdock_add_example_plugin(xnnpack)
  opdock_add_tests(xnnpack)
  add_dependencies(xnnpack-test xnnpack-plugin)

  opdock_add_example_plugin(opencl)
  opdock_add_tests(opencl opdock::cpp)
  target_sources(opencl-test PRIVATE support/device_tests.cc)
  add_dependencies(opencl-test opencl-plugin)
  set_target_properties(opencl-test PROPERTIES ENABLE_EXPORTS ON)
endif()

if(TARGET cuda)
  include(cuda/tests.cmake)
endif()
if(TARGET mpi)
  include(mpi/tests.cmake)
endif()
include(ops/tests.cmake)

# What ThreadSanitizer runs.
set(concurrent host soak checkpoint ops frontends)
set_tests_properties(${concurrent} PROPERTIES LABELS concurrent)
list(TRANSFORM concurrent APPEND -test)
add_custom_target(concurrent-tests DEPENDS ${concurrent} plugins test-plugins opdock-cli)

# The interpreter is not built for the sanitizers.
if(OPDOCK_PYTHON AND NOT OPDOCK_SANITIZE)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  add_test(NAME python COMMAND Python::Interpreter -B -m pytest -q
    WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
  set_tests_properties(python PROPERTIES TIMEOUT 900
    ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python;OPDOCK_BUILD_DIR=${PROJECT_BINARY_DIR}")
  if(TARGET opdock-serve)
    add_test(NAME serve COMMAND Python::Interpreter -B -m pytest -q tests/serve
      WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
    get_test_property(python ENVIRONMENT environment)
    set_tests_properties(serve PROPERTIES TIMEOUT 900 ENVIRONMENT "${environment}")
  endif()
endif()

# scripts/check-packages builds these against each package. This target only tells the linter how.
add_library(packaging-programs OBJECT EXCLUDE_FROM_ALL
  packaging/consumer/train.cc packaging/other_protobuf.cc)
target_link_libraries(packaging-programs PRIVATE opdock::cpp tensorflow)
