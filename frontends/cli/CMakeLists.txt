find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_library(MINIZIP_LIBRARY minizip REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(opdock-cli ${sources})
set_target_properties(opdock-cli PROPERTIES OUTPUT_NAME opdock)
target_link_libraries(opdock-cli PRIVATE
  opdock::opdock CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json ${MINIZIP_LIBRARY})
# These spend their time in the compiler, on templates, and none at run time.
set_source_files_properties(main.cc explain.cc plugins.cc PROPERTIES COMPILE_OPTIONS -O0)

# Gives the program the files of a folder, through a function that embedded.h declares.
function(embed function folder)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS "${folder}/*")
  set(script "${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake")
  add_custom_command(OUTPUT ${function}.cc DEPENDS ${files} "${script}" VERBATIM COMMAND
    "${CMAKE_COMMAND}" -DFUNCTION=${function} "-DFOLDER=${folder}" -DOUTPUT=${function}.cc
    -P "${script}")
  target_sources(opdock-cli PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/${function}.cc")
endfunction()
embed(RecipeFiles "${CMAKE_CURRENT_SOURCE_DIR}/conform/recipes")
embed(TemplateFiles "${PROJECT_SOURCE_DIR}/plugin-api/template")
target_include_directories(opdock-cli PRIVATE .)

add_subdirectory(conform)
target_link_libraries(opdock-cli PRIVATE opdock-conform)
