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
  BYPRODUCTS "${generated}/opdock/ops.h" "${generated}/ops.cc"
  COMMAND opdock-generate-ops "${generated}" "$<TARGET_FILE:std-ops>"
  COMMAND "${CMAKE_COMMAND}" -E touch "${generated}/stamp"
  DEPENDS opdock-generate-ops std-ops
  COMMENT "Generating the op builders")
add_custom_target(generated-ops DEPENDS "${generated}/stamp")

# The op reference says which plugins have each op's kernels, so it needs them all.
set(referenced std-ops cpu-portable cpu-onednn cpu-linalg cpu-images checkpoint)
if(TARGET cpu-onednn AND TARGET cpu-linalg AND TARGET cpu-images)
  list(TRANSFORM referenced REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE referenced_files)
  add_custom_command(
    OUTPUT "${generated}/reference-stamp"
    BYPRODUCTS "${generated}/ops.md"
    COMMAND opdock-generate-ops "${generated}" ${referenced_files}
    COMMAND "${CMAKE_COMMAND}" -E touch "${generated}/reference-stamp"
    DEPENDS opdock-generate-ops ${referenced}
    COMMENT "Generating the op reference")
  add_custom_target(op-reference DEPENDS "${generated}/reference-stamp")
  add_custom_target(refresh-op-reference
    COMMAND "${CMAKE_COMMAND}" -E copy "${generated}/ops.md" "${PROJECT_SOURCE_DIR}/docs/ops.md")
  add_dependencies(refresh-op-reference op-reference)
endif()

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
