find_package(ZLIB REQUIRED)
find_library(ISAL_LIBRARY isal REQUIRED)

opdock_add_layers(opdock-formats formats)
target_sources(opdock-formats PRIVATE opdock_event.proto opdock_graph.proto opdock_model.proto)
protobuf_generate(TARGET opdock-formats IMPORT_DIRS "${CMAKE_CURRENT_SOURCE_DIR}")
target_include_directories(opdock-formats SYSTEM PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(opdock-formats PRIVATE
  protobuf::libprotobuf tomlplusplus::tomlplusplus ZLIB::ZLIB "${ISAL_LIBRARY}")

# Under ThreadSanitizer protobuf's headers change their layout, but the system's library does not.
if(OPDOCK_SANITIZE MATCHES "thread")
  target_compile_options(opdock-formats PRIVATE -U__SANITIZE_THREAD__)
endif()
