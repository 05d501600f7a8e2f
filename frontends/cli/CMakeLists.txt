find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_library(MINIZIP_LIBRARY minizip REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc tune/*.cc)
add_executable(opdock-cli ${sources})
set_target_properties(opdock-cli PROPERTIES OUTPUT_NAME opdock)
target_include_directories(opdock-cli PRIVATE .)
target_link_libraries(opdock-cli PRIVATE
  opdock-conform opdock-io CLI11::CLI11 nlohmann_json::nlohmann_json ${MINIZIP_LIBRARY}
  ${CMAKE_DL_LIBS})
opdock_precompile(opdock-cli <opdock/opdock.h> <fmt/format.h>)
# These spend their time in the compiler, on templates, and none at run time.
set_source_files_properties(main.cc explain.cc plugins.cc
  PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
opdock_embed(opdock-cli TemplateFiles "${PROJECT_SOURCE_DIR}/plugin-api/template" *)
