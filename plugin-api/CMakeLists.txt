add_library(opdock-plugin-api INTERFACE)
add_library(opdock::plugin-api ALIAS opdock-plugin-api)
set_target_properties(opdock-plugin-api PROPERTIES EXPORT_NAME plugin-api)
target_include_directories(opdock-plugin-api INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_compile_features(opdock-plugin-api INTERFACE cxx_std_20)

include(add-plugin.cmake)

install(TARGETS opdock-plugin-api EXPORT opdock-targets COMPONENT plugin-api)
install(DIRECTORY include/ DESTINATION include COMPONENT plugin-api)
install(EXPORT opdock-targets NAMESPACE opdock:: DESTINATION lib/cmake/opdock COMPONENT plugin-api)

include(CMakePackageConfigHelpers)
set(package "${PROJECT_BINARY_DIR}/lib/cmake/opdock")
write_basic_package_version_file("${package}/opdock-config-version.cmake"
  COMPATIBILITY SameMajorVersion)
install(FILES opdock-config.cmake "${package}/opdock-config-version.cmake" add-plugin.cmake plugin.map
  DESTINATION lib/cmake/opdock COMPONENT plugin-api)

# The build folder is a prefix too, so that a plugin can be built against it without an install.
export(EXPORT opdock-targets NAMESPACE opdock:: FILE "${package}/opdock-targets.cmake")
foreach(file opdock-config.cmake add-plugin.cmake plugin.map)
  configure_file(${file} "${package}/${file}" COPYONLY)
endforeach()
