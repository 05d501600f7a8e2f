# What `cmake --install` installs, by component:
#
#   runtime        the program, libopdock, the default plugins, configs, man page and completions
#   plugin-api     headers and the CMake package for plugins (see plugin-api/CMakeLists.txt)
#   dev            headers, CMake targets and pkg-config files of the C++ API
#   libtensorflow  the stand-in, with its headers
#   cpu-onednn, cpu-linalg, cpu-images, cuda, mpi
#                  one plugin each, if it was built
#   serve          the program behind `opdock serve` and its systemd unit, if it was built
#   bundle         only on request, and last: makes what was installed self-contained (bundle.cmake)

opdock_install(opdock-cli bin runtime)
opdock_install(opdock lib runtime EXPORT opdock-host-targets)
opdock_install(opdock-replay lib/opdock/replay runtime)
opdock_install(conform-relay lib/opdock/conform runtime)
foreach(plugin std-ops cpu-portable checkpoint)
  opdock_install(${plugin} lib/opdock runtime)
endforeach()
set(optional_plugins "")
foreach(plugin cpu-onednn cpu-linalg cpu-images cuda mpi)
  if(TARGET ${plugin})
    opdock_install(${plugin} lib/opdock ${plugin})
    list(APPEND optional_plugins ${plugin})
  endif()
endforeach()
if(TARGET opdock-serve)
  opdock_install(opdock-serve bin serve)
  install(FILES opdock-serve.service DESTINATION lib/systemd/system COMPONENT serve)
endif()

configure_file(opdock.1.in opdock.1 @ONLY)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/opdock.1" DESTINATION share/man/man1 COMPONENT runtime)
install(FILES completions/opdock DESTINATION share/bash-completion/completions COMPONENT runtime)
install(FILES completions/_opdock DESTINATION share/zsh/site-functions COMPONENT runtime)
install(DIRECTORY ../configs DESTINATION share/opdock COMPONENT runtime)
install(FILES ../LICENSE DESTINATION share/opdock COMPONENT runtime)

function(install_pkg_config name component)
  configure_file(${name}.pc.in ${name}.pc @ONLY)
  install(FILES "${CMAKE_CURRENT_BINARY_DIR}/${name}.pc"
    DESTINATION lib/pkgconfig COMPONENT ${component})
endfunction()
install_pkg_config(opdock-plugin-api plugin-api)

install(TARGETS opdock LIBRARY DESTINATION lib COMPONENT dev NAMELINK_ONLY)
install(TARGETS opdock-cpp EXPORT opdock-host-targets ARCHIVE DESTINATION lib COMPONENT dev)
install(DIRECTORY ../host/include/ ../frontends/cpp/include/ DESTINATION include COMPONENT dev)
install(FILES "${PROJECT_BINARY_DIR}/frontends/cpp/generated/opdock/ops.h"
  DESTINATION include/opdock COMPONENT dev)
install(EXPORT opdock-host-targets NAMESPACE opdock:: DESTINATION lib/cmake/opdock COMPONENT dev)
install_pkg_config(opdock dev)
install_pkg_config(opdock-cpp dev)

get_directory_property(OPDOCK_TENSORFLOW_VERSION
  DIRECTORY ../frontends/tf-c-api DEFINITION OPDOCK_TENSORFLOW_VERSION)
opdock_install(tensorflow lib libtensorflow)
install(TARGETS tensorflow LIBRARY DESTINATION lib COMPONENT libtensorflow NAMELINK_ONLY)
install(DIRECTORY ../frontends/tf-c-api/include/ DESTINATION include COMPONENT libtensorflow)
install_pkg_config(tensorflow libtensorflow)

get_property(binaries GLOBAL PROPERTY OPDOCK_BINARIES)
install(CODE "
  set(binaries [[${binaries}]])
  set(nm [[${CMAKE_NM}]])
  include([[${CMAKE_CURRENT_SOURCE_DIR}/bundle.cmake]])" COMPONENT bundle EXCLUDE_FROM_ALL)

if(PROJECT_IS_TOP_LEVEL)
  include(debian.cmake)
endif()
