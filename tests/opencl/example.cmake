# Builds examples/opencl-plugin as a vendor would: on its own, against an installed plugin-api.
include(ExternalProject)

set(opencl_dir "${CMAKE_CURRENT_BINARY_DIR}/opencl")
ExternalProject_Add(opencl-plugin
  SOURCE_DIR "${PROJECT_SOURCE_DIR}/examples/opencl-plugin"
  BINARY_DIR "${opencl_dir}/build"
  PREFIX "${opencl_dir}"
  CMAKE_ARGS --log-level=WARNING
    "-DCMAKE_PREFIX_PATH=${opencl_dir}/installed"
    "-DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}"
    "-DCMAKE_CXX_COMPILER_LAUNCHER=${CMAKE_CXX_COMPILER_LAUNCHER}"
    "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Wno-missing-field-initializers"
    "-DCMAKE_COMPILE_WARNING_AS_ERROR=${OPDOCK_WERROR}"
  BUILD_ALWAYS ON
  INSTALL_COMMAND "")
ExternalProject_Add_Step(opencl-plugin install-api
  COMMAND "${CMAKE_COMMAND}" --install "${PROJECT_BINARY_DIR}/plugin-api"
          --component plugin-api --prefix "${opencl_dir}/installed"
  DEPENDERS configure
  ALWAYS ON
  LOG ON)
