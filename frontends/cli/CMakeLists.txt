find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(opdock-cli ${sources})
set_target_properties(opdock-cli PROPERTIES OUTPUT_NAME opdock)
target_link_libraries(opdock-cli PRIVATE
  opdock::opdock CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
# These two spend their time in the compiler, on templates, and none at run time.
set_source_files_properties(main.cc reports.cc PROPERTIES COMPILE_OPTIONS -O0)
