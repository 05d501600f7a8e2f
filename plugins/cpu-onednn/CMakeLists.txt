cmake_minimum_required(VERSION 3.25)
project(opdock-cpu-onednn LANGUAGES CXX)
include(../bundled-plugin.cmake)

# oneDNN's own CMake package demands OpenCL's headers, which the CPU engine does not need.
find_path(DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.hpp REQUIRED)
find_library(DNNL_LIBRARY dnnl REQUIRED)
find_package(hwy REQUIRED)

opdock_add_bundled_plugin(cpu-onednn)
target_sources(cpu-onednn PRIVATE
  ../common/find_layer_norms.cc ../common/find_updates.cc ../common/fuser.cc)
opdock_list_op_files(cpu-onednn tuned Context)
target_include_directories(cpu-onednn SYSTEM PRIVATE "${DNNL_INCLUDE_DIR}")
target_link_libraries(cpu-onednn PRIVATE "${DNNL_LIBRARY}" hwy::hwy ${CMAKE_DL_LIBS})
target_compile_options(cpu-onednn PRIVATE -fopenmp-simd)
opdock_precompile(cpu-onednn <opdock/plugin/registration.hpp>)

file(GLOB simd_sources CONFIGURE_DEPENDS simd/*.cc)
set_source_files_properties(${simd_sources} PROPERTIES SKIP_PRECOMPILE_HEADERS ON
  COMPILE_OPTIONS "-O3;-fno-tree-vectorize;-fno-math-errno;-ffp-contract=fast")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # Tuned for no CPU in particular, GCC loads a vector again for each of its uses.
  set_property(SOURCE ${simd_sources} APPEND PROPERTY COMPILE_OPTIONS -mtune=skylake)
endif()
