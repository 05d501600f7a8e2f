find_package(Boost 1.74 REQUIRED COMPONENTS filesystem)
include(../cmake/protobuf.cmake)
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(tomlplusplus REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cc)
add_library(opdock SHARED ${sources} proto/opdock_graph.proto proto/opdock_model.proto)
add_library(opdock::opdock ALIAS opdock)
protobuf_generate(TARGET opdock IMPORT_DIRS "${CMAKE_CURRENT_SOURCE_DIR}")

target_include_directories(opdock
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> PRIVATE src)
target_include_directories(opdock SYSTEM PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_compile_definitions(opdock PRIVATE OPDOCK_VERSION="${OPDOCK_VERSION}")
target_compile_options(opdock PRIVATE -fno-semantic-interposition)
target_link_libraries(opdock
  PUBLIC opdock::plugin-api
  PRIVATE Boost::filesystem fmt::fmt nlohmann_json::nlohmann_json protobuf::libprotobuf
          tomlplusplus::tomlplusplus Threads::Threads ${CMAKE_DL_LIBS})
# It is never unmapped: its threads may outlive the program's last call.
target_link_options(opdock PRIVATE "LINKER:-z,nodelete"
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/opdock.map" "LINKER:-Bsymbolic-functions")
set_target_properties(opdock PROPERTIES
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/opdock.map")

# This file spends its time in the compiler, on templates.
set_source_files_properties(src/services/json_reports.cc PROPERTIES COMPILE_OPTIONS -O1)

# Under ThreadSanitizer protobuf's headers change their layout, but the system's library does not.
if(OPDOCK_SANITIZE MATCHES "thread")
  target_compile_options(opdock PRIVATE -U__SANITIZE_THREAD__)
endif()
