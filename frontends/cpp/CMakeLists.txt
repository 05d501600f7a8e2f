find_package(fmt REQUIRED)

add_library(opdock-generator STATIC
  generator/builder.cc generator/cpp.cc generator/escape.cc generator/reference.cc)
target_include_directories(opdock-generator INTERFACE generator)
target_link_libraries(opdock-generator PUBLIC opdock::opdock fmt::fmt)
add_executable(opdock-generate-ops generator/main.cc)
target_link_libraries(opdock-generate-ops PRIVATE opdock-generator)
set_target_properties(opdock-generate-ops PROPERTIES RUNTIME_OUTPUT_DIRECTORY .)

# The generator leaves an unchanged file alone, so that a change to the host recompiles no builder.
set(generated "${CMAKE_CURRENT_BINARY_DIR}/generated")
add_custom_command(
  OUTPUT "${generated}/stamp"
  BYPRODUCTS "${generated}/opdock/ops.h" "${generated}/ops.cc" "${generated}/ops.md"
  COMMAND opdock-generate-ops "$<TARGET_FILE:std-ops>" "${generated}"
  COMMAND "${CMAKE_COMMAND}" -E touch "${generated}/stamp"
  DEPENDS opdock-generate-ops std-ops
  COMMENT "Generating the op builders and the op reference")
add_custom_target(generated-ops DEPENDS "${generated}/stamp")
add_custom_target(refresh-op-reference
  COMMAND "${CMAKE_COMMAND}" -E copy "${generated}/ops.md" "${PROJECT_SOURCE_DIR}/docs/ops.md")
add_dependencies(refresh-op-reference generated-ops)

file(GLOB sources CONFIGURE_DEPENDS src/*.cc)
add_library(opdock-cpp STATIC ${sources} "${generated}/ops.cc")
add_library(opdock::cpp ALIAS opdock-cpp)
set_target_properties(opdock-cpp PROPERTIES EXPORT_NAME cpp)
add_dependencies(opdock-cpp generated-ops)
target_include_directories(opdock-cpp
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<BUILD_INTERFACE:${generated}>
  PRIVATE src)
target_link_libraries(opdock-cpp PUBLIC opdock::opdock PRIVATE fmt::fmt)
opdock_precompile(opdock-cpp <opdock/opdock.h>)
# Each builder only passes its arguments on, so there is nothing to optimize.
set_source_files_properties("${generated}/ops.cc"
  PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
