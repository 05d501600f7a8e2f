cmake_minimum_required(VERSION 3.25)
project(opdock-std-ops LANGUAGES CXX)
include(../bundled-plugin.cmake)

opdock_add_bundled_plugin(std-ops)
opdock_list_op_files(std-ops std_ops)

# The files are small, and reading their headers would take most of the time. So several are
# compiled as one, and no two may define the same name. Nothing here has a hot loop.
set_target_properties(std-ops PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 16)
set_source_files_properties(plugin.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_compile_options(std-ops PRIVATE $<$<CONFIG:Release>:-O1>)

# This target is never built. It tells the linter and editors how to read each file alone.
get_target_property(sources std-ops SOURCES)
add_library(std-ops-files OBJECT EXCLUDE_FROM_ALL ${sources})
target_link_libraries(std-ops-files PRIVATE opdock::plugin-api)
target_include_directories(std-ops-files PRIVATE $<TARGET_PROPERTY:std-ops,INCLUDE_DIRECTORIES>)
target_compile_definitions(std-ops-files PRIVATE $<TARGET_PROPERTY:std-ops,COMPILE_DEFINITIONS>)
