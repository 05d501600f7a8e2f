# The targets are always built, for fuzz-test to replay the corpus. scripts/fuzz runs them for real.
add_library(fuzz-targets OBJECT fuzz/checkpoints.cc fuzz/files.cc fuzz/models.cc fuzz/targets.cc
  ../frontends/io/npy.cc ../frontends/io/files.cc ../frontends/io/elements.cc)
find_package(fmt REQUIRED)
find_library(ISAL_LIBRARY isal REQUIRED)
target_include_directories(fuzz-targets PRIVATE ../frontends)
target_link_libraries(fuzz-targets PUBLIC test-support fmt::fmt "${ISAL_LIBRARY}")
set(fuzzed opdock std-ops checkpoint fuzz-targets)
if(TARGET opdock-serving)
  target_sources(fuzz-targets PRIVATE fuzz/requests.cc)
  target_compile_definitions(fuzz-targets PRIVATE OPDOCK_SERVE)
  target_link_libraries(fuzz-targets PUBLIC opdock-serving)
  list(APPEND fuzzed opdock-serving opdock-serve-messages)
endif()

add_executable(fuzz-test fuzz/corpus_test.cc)
target_link_libraries(fuzz-test PRIVATE fuzz-targets)
add_test(NAME fuzz COMMAND fuzz-test --gtest_brief=1)
set_tests_properties(fuzz PROPERTIES TIMEOUT 900)

add_executable(fuzzer EXCLUDE_FROM_ALL fuzz/fuzzer.cc fuzz/text_mutator.cc)
target_link_libraries(fuzzer PRIVATE fuzz-targets)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
add_dependencies(fuzzer std-ops checkpoint cpu-portable)
set_target_properties(fuzz-test fuzzer PROPERTIES RUNTIME_OUTPUT_DIRECTORY .)

if(OPDOCK_SANITIZE MATCHES "address" AND CMAKE_CXX_COMPILER_ID MATCHES "Clang")
  foreach(target IN LISTS fuzzed)
    target_compile_options(${target} PRIVATE -fsanitize=fuzzer-no-link)
  endforeach()
  # Tracing comparisons would slow the kernels' loops tenfold.
  target_compile_options(cpu-portable PRIVATE -fsanitize-coverage=inline-8bit-counters,pc-table)
endif()
