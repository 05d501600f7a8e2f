cmake_minimum_required(VERSION 3.25)
include(cmake/version.cmake)
project(opdock VERSION ${OPDOCK_VERSION} LANGUAGES C CXX)

option(OPDOCK_TESTS "Build the tests" OFF)
option(OPDOCK_BENCH "Build the benchmarks" ${OPDOCK_TESTS})
option(OPDOCK_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(OPDOCK_WERROR "Treat warnings as errors" OFF)
set(OPDOCK_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(cmake/settings.cmake)
include(cmake/install.cmake)

add_subdirectory(plugin-api)
add_subdirectory(host)
add_subdirectory(plugins)
add_subdirectory(frontends)
add_subdirectory(packaging)

# Another project's program that links the host cannot run without the plugins.
if(NOT PROJECT_IS_TOP_LEVEL)
  add_dependencies(opdock plugins)
endif()

if(OPDOCK_EXAMPLES OR OPDOCK_TESTS)
  add_subdirectory(examples)
endif()
if(OPDOCK_BENCH)
  add_subdirectory(bench)
endif()
if(OPDOCK_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
