# How programs and libraries are installed. packaging/CMakeLists.txt lists the components.
#
# The layout is fixed (bin, lib, lib/opdock) and is that of the build folder: the parts find each
# other by relative paths, so the tree can be moved.

# Installs a program, library or module into `destination`, from where it finds libopdock. The
# component `bundle` will give it private copies of the libraries that it needs.
function(opdock_install target destination component)
  install(TARGETS ${target} ${ARGN}
    RUNTIME DESTINATION ${destination} COMPONENT ${component}
    LIBRARY DESTINATION ${destination} COMPONENT ${component} NAMELINK_SKIP)
  set_property(GLOBAL APPEND PROPERTY OPDOCK_BINARIES "${destination}/$<TARGET_FILE_NAME:${target}>")

  set_target_properties(${target} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  if(NOT destination MATCHES "^lib/opdock")  # a plugin links nothing of the host
    cmake_path(SET to_lib "/lib")
    cmake_path(RELATIVE_PATH to_lib BASE_DIRECTORY "/${destination}")
    set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH "$ORIGIN/${to_lib}")
  endif()
  # CMake would otherwise pad the build's RUNPATH with empty entries, which mean the current folder.
  if(destination MATCHES "^(bin|lib)")
    set_target_properties(${target} PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
  endif()
endfunction()
