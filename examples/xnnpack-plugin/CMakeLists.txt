cmake_minimum_required(VERSION 3.25)
project(opdock-xnnpack LANGUAGES CXX)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

find_package(opdock REQUIRED)
find_library(XNNPACK_LIBRARY XNNPACK REQUIRED)
find_library(PTHREADPOOL_LIBRARY pthreadpool REQUIRED)

opdock_add_plugin(xnnpack plugin.cc network.cc)
target_link_libraries(xnnpack PRIVATE "${XNNPACK_LIBRARY}" "${PTHREADPOOL_LIBRARY}")

configure_file(xnnpack.toml xnnpack.toml COPYONLY)
