find_package(Boost 1.74 REQUIRED COMPONENTS filesystem)
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

# An object library of the given layers, whose users see the host's private headers.
function(opdock_add_layers target)
  list(TRANSFORM ARGN REPLACE ".+" "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/src/\\0/*.cc" OUTPUT_VARIABLE globs)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${globs})
  add_library(${target} OBJECT ${sources})
  target_include_directories(${target}
    PUBLIC "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/include" "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/src")
  target_compile_options(${target} PRIVATE -fno-semantic-interposition)
  target_link_libraries(${target} PUBLIC opdock::plugin-api fmt::fmt)
  opdock_precompile(${target} <opdock/session.h> <fmt/core.h>
    <condition_variable> <deque> <functional> <set> <shared_mutex> <thread> <unordered_map>)
endfunction()

# The minimal host loads plugins and runs graphs. tests/minimal-host links nothing else.
opdock_add_layers(opdock-minimal-host base memory registry ir autodiff passes exec)
target_link_libraries(opdock-minimal-host
  PUBLIC Boost::filesystem Threads::Threads ${CMAKE_DL_LIBS} "${FARMHASH_LIBRARY}")
set_source_files_properties(src/base/version.cc
  PROPERTIES COMPILE_DEFINITIONS OPDOCK_VERSION="${OPDOCK_VERSION}")

# Only this layer is given protobuf and the code generated from the .proto files.
include(../cmake/protobuf.cmake)
find_package(tomlplusplus REQUIRED)
add_subdirectory(src/formats)

opdock_add_layers(opdock-services services api)
target_link_libraries(opdock-services PRIVATE nlohmann_json::nlohmann_json)
# This file spends its time in the compiler, on templates.
set_source_files_properties(src/services/json_reports.cc PROPERTIES COMPILE_OPTIONS -O1)

add_library(opdock SHARED)
add_library(opdock::opdock ALIAS opdock)
target_include_directories(opdock PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(opdock
  PUBLIC opdock::plugin-api
  PRIVATE $<BUILD_INTERFACE:opdock-minimal-host> $<BUILD_INTERFACE:opdock-formats>
          $<BUILD_INTERFACE:opdock-services>)
# It is never unmapped: its threads may outlive the program's last call.
target_link_options(opdock PRIVATE "LINKER:-z,nodelete"
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/opdock.map" "LINKER:-Bsymbolic-functions")
set_target_properties(opdock PROPERTIES
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/opdock.map")

add_executable(opdock-replay replay.c)
target_link_libraries(opdock-replay PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(opdock-replay PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${OPDOCK_PLUGIN_DIR}/replay")
if(OPDOCK_SANITIZE)
  # Only then does it get the sanitizers' C++ runtime, which the library needs.
  set_target_properties(opdock-replay PROPERTIES LINKER_LANGUAGE CXX)
endif()
add_dependencies(opdock opdock-replay)
