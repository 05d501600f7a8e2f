cmake_minimum_required(VERSION 3.25)
project(opdock-cpu-portable LANGUAGES CXX)
include(../bundled-plugin.cmake)

opdock_add_bundled_plugin(cpu-portable)
target_sources(cpu-portable PRIVATE ../common/arguments.cc ../common/blocks.cc
  ../common/tensor_list.cc)
opdock_list_op_files(cpu-portable portable)
opdock_precompile(cpu-portable <opdock/plugin/registration.hpp>)

find_library(RE2_LIBRARY re2 REQUIRED)
find_library(UNISTRING_LIBRARY unistring REQUIRED)
find_package(nlohmann_json REQUIRED)
target_link_libraries(cpu-portable PRIVATE nlohmann_json::nlohmann_json
  "${FARMHASH_LIBRARY}" "${RE2_LIBRARY}" "${UNISTRING_LIBRARY}")

# Integer tensors wrap around, as TensorFlow's do. Loops marked `omp simd` are vectorized without
# any OpenMP runtime, which needs maths that neither sets errno nor traps.
target_compile_options(cpu-portable PRIVATE -fwrapv -fopenmp-simd -fno-math-errno -fno-trapping-math
                       $<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>)
# Only full unrolling keeps a tile of the product in registers.
set_source_files_properties(drivers/gemm.cc PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)

find_path(EIGEN_INCLUDE_DIR unsupported/Eigen/FFT PATH_SUFFIXES eigen3 REQUIRED)
target_include_directories(cpu-portable SYSTEM PRIVATE "${EIGEN_INCLUDE_DIR}")
# Otherwise each product of complex numbers is checked for infinities.
set_source_files_properties(drivers/fourier.cc PROPERTIES SKIP_PRECOMPILE_HEADERS ON
  COMPILE_OPTIONS $<$<AND:$<CONFIG:Release>,$<CXX_COMPILER_ID:GNU>>:-fcx-limited-range>)
