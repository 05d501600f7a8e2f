include(ExternalProject)

# Builds examples/NAME-plugin as a vendor would: on its own, against an installed plugin-api.
function(opdock_add_example_plugin name)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${name}")
  ExternalProject_Add(${name}-plugin
    SOURCE_DIR "${PROJECT_SOURCE_DIR}/examples/${name}-plugin"
    BINARY_DIR "${folder}/build"
    PREFIX "${folder}"
    CMAKE_ARGS --log-level=WARNING
      "-DCMAKE_PREFIX_PATH=${folder}/installed"
      "-DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}"
      "-DCMAKE_CXX_COMPILER_LAUNCHER=${CMAKE_CXX_COMPILER_LAUNCHER}"
      "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Wno-missing-field-initializers"
      "-DCMAKE_COMPILE_WARNING_AS_ERROR=${OPDOCK_WERROR}"
    BUILD_ALWAYS ON
    INSTALL_COMMAND "")
  ExternalProject_Add_Step(${name}-plugin install-api
    COMMAND "${CMAKE_COMMAND}" --install "${PROJECT_BINARY_DIR}/plugin-api"
            --component plugin-api --prefix "${folder}/installed"
    DEPENDERS configure
    ALWAYS ON
    LOG ON)
endfunction()
