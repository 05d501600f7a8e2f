include(../../cmake/protobuf.cmake)
find_package(fmt REQUIRED)

set(OPDOCK_TENSORFLOW_VERSION 2.19.1)  # the release that the library stands in for

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(tensorflow SHARED ${sources})
target_include_directories(tensorflow PUBLIC include)
target_compile_definitions(tensorflow PRIVATE TENSORFLOW_VERSION="${OPDOCK_TENSORFLOW_VERSION}")
target_compile_options(tensorflow PRIVATE -fno-semantic-interposition)
target_link_libraries(tensorflow PRIVATE opdock::opdock fmt::fmt protobuf::libprotobuf)
opdock_precompile(tensorflow <opdock/opdock.h> <fmt/core.h>)
# Like the host, it is never unmapped: the host may hold its log sink and its tensors' owners.
target_link_options(tensorflow PRIVATE "LINKER:-z,nodelete" "LINKER:-Bsymbolic-functions"
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/tensorflow.map")
set_target_properties(tensorflow PROPERTIES
  SOVERSION 2 LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/tensorflow.map")

# Only runs, eager calls and tensors are hot, and -O1 builds the rest faster.
set(cold ${sources})
list(FILTER cold EXCLUDE REGEX "/(session|eager|tensor)\\.cc$")
set_source_files_properties(${cold} PROPERTIES COMPILE_OPTIONS -O1)

configure_file(tensorflow.pc.in "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/pkgconfig/tensorflow.pc" @ONLY)
