cmake_minimum_required(VERSION 3.25)
include(cmake/version.cmake)
project(opdock VERSION ${OPDOCK_VERSION} LANGUAGES C CXX)

option(OPDOCK_TESTS "Build the tests" OFF)
option(OPDOCK_BENCH "Build the benchmarks" ${OPDOCK_TESTS})
option(OPDOCK_WERROR "Treat warnings as errors" OFF)
set(OPDOCK_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(cmake/settings.cmake)

add_subdirectory(plugin-api)
add_subdirectory(host)
add_subdirectory(plugins)
add_subdirectory(frontends)
add_subdirectory(examples)

if(OPDOCK_BENCH)
  add_subdirectory(bench)
endif()
if(OPDOCK_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
