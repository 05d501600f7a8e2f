cmake_minimum_required(VERSION 3.25)
project(@NAME@ VERSION 0.1.0 LANGUAGES @LANGUAGE@)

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

# Name the plugin's private shared libraries after it, and they are installed beside it.
opdock_install_plugin(@NAME@)

# `cpack` in the build folder writes a Debian package, and `cpack -G TGZ` an archive.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME opdock-@NAME@)
string(REPLACE "_" "-" CPACK_PACKAGE_NAME ${CPACK_PACKAGE_NAME})
set(CPACK_PACKAGE_CONTACT "The authors of @NAME@")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "The @NAME@ plugin for opdock")
set(CPACK_PACKAGE_DESCRIPTION "An opdock config loads it by its name.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "opdock (>= ${opdock_VERSION})")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS usr/lib/opdock/@NAME@)
include(CPack)
