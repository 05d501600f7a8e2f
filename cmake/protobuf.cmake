# Finds protobuf. From version 22 on it needs Abseil, which only its own CMake package knows. Debian
# 12 lacks that package.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf REQUIRED)
endif()
