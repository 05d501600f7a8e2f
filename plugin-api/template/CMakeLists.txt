cmake_minimum_required(VERSION 3.25)
project(@NAME@ LANGUAGES @LANGUAGE@)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()

# The hints lead to the opdock that wrote this project. CMAKE_PREFIX_PATH comes before them.
find_package(opdock REQUIRED HINTS [[@PREFIX@]])
find_program(OPDOCK_PROGRAM opdock HINTS [[@PREFIX@/bin]])

opdock_add_plugin(@NAME@ @SOURCE@)
target_compile_options(@NAME@ PRIVATE -Wall -Wextra -Wno-missing-field-initializers)

enable_testing()
add_test(NAME conform COMMAND "${OPDOCK_PROGRAM}" conform $<TARGET_FILE:@NAME@>)
