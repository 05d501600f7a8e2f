cmake_minimum_required(VERSION 3.25)
project(opdock-cpu-images LANGUAGES CXX)
include(../bundled-plugin.cmake)

find_package(JPEG QUIET)
find_package(PNG QUIET)
find_package(GIF 5.1 QUIET)
if(NOT (JPEG_FOUND AND PNG_FOUND AND GIF_FOUND))
  message(WARNING "The cpu-images plugin is left out: it needs libjpeg-turbo, libpng and giflib. "
    "Install their development files, or set OPDOCK_IMAGES=OFF.")
  return()
endif()

opdock_add_bundled_plugin(cpu-images)
opdock_list_op_files(cpu-images images)
opdock_precompile(cpu-images <opdock/plugin/registration.hpp> <functional>)
target_link_libraries(cpu-images PRIVATE JPEG::JPEG PNG::PNG GIF::GIF)
