cmake_minimum_required(VERSION 3.25)
project(opdock-checkpoint LANGUAGES CXX)
include(../bundled-plugin.cmake)

include(../../cmake/protobuf.cmake)
find_library(ISAL_LIBRARY isal REQUIRED)
find_library(SNAPPY_LIBRARY snappy REQUIRED)

opdock_add_bundled_plugin(checkpoint)
opdock_list_op_files(checkpoint checkpoint)
opdock_precompile(checkpoint <opdock/plugin/registration.hpp>)
target_sources(checkpoint PRIVATE opdock_checkpoint.proto)
protobuf_generate(TARGET checkpoint IMPORT_DIRS "${CMAKE_CURRENT_SOURCE_DIR}")
target_include_directories(checkpoint SYSTEM PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(checkpoint PRIVATE
  protobuf::libprotobuf-lite "${ISAL_LIBRARY}" "${SNAPPY_LIBRARY}")
