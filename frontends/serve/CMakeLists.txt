# The server is a program of its own, so that nothing else depends on its libraries.
find_package(PkgConfig)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(SERVE_LIBRARIES QUIET IMPORTED_TARGET GLOBAL
    grpc++ libcrypto prometheus-cpp-core simdjson>=3)
endif()
if(NOT SERVE_LIBRARIES_FOUND)
  message(STATUS "opdock serve is left out: it needs gRPC, OpenSSL, prometheus-cpp and simdjson")
  return()
endif()

find_package(Boost 1.74 REQUIRED)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_library(UNISTRING_LIBRARY unistring REQUIRED)
include(../../cmake/protobuf.cmake)

add_library(opdock-serve-messages STATIC rpc/opdock_serving.proto rpc/opdock_serving_admin.proto)
protobuf_generate(TARGET opdock-serve-messages APPEND_PATH)
target_include_directories(opdock-serve-messages SYSTEM PUBLIC "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(opdock-serve-messages PUBLIC protobuf::libprotobuf)
target_compile_options(opdock-serve-messages PRIVATE -O1)
# Under ThreadSanitizer protobuf's headers change their layout, but the system's library does not.
if(OPDOCK_SANITIZE MATCHES "thread")
  target_compile_options(opdock-serve-messages PUBLIC -U__SANITIZE_THREAD__)
endif()

# These spend their time in the compiler, on templates, and none on a request that runs a model.
set(unoptimized flags.cc monitoring.cc server.cc rest/json_reports.cc
  models/config_files.cc models/loader.cc models/manager.cc models/model_versions.cc)
set_source_files_properties(${unoptimized} PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
file(GLOB optimized CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" */*.cc)
list(REMOVE_ITEM optimized ${unoptimized})

# The fuzzer links this too.
add_library(opdock-serving STATIC ${optimized} ${unoptimized})
target_link_libraries(opdock-serving
  PUBLIC opdock-io Threads::Threads
  PRIVATE opdock-serve-messages PkgConfig::SERVE_LIBRARIES Boost::headers CLI11::CLI11
          nlohmann_json::nlohmann_json ZLIB::ZLIB "${UNISTRING_LIBRARY}")
opdock_precompile(opdock-serving <opdock/model.h> <fmt/core.h>
  <condition_variable> <functional> <list> <set> <thread>)

# The linker keeps the first copy of each template, so it must take the files in their order.
add_executable(opdock-serve main.cc)
target_link_libraries(opdock-serve PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,opdock-serving>")
