cmake_minimum_required(VERSION 3.25)
project(opdock-cpu-linalg LANGUAGES CXX)
include(../bundled-plugin.cmake)

opdock_add_bundled_plugin(cpu-linalg)
opdock_list_op_files(cpu-linalg linalg)

find_path(EIGEN_INCLUDE_DIR unsupported/Eigen/FFT PATH_SUFFIXES eigen3 REQUIRED)
target_include_directories(cpu-linalg SYSTEM PRIVATE "${EIGEN_INCLUDE_DIR}")
# GCC sees false alarms deep in Eigen, of a kind that the linter has no name for. By default, GCC
# also checks each product of complex numbers for infinities.
target_compile_options(cpu-linalg PRIVATE -fno-math-errno -Wno-unknown-warning-option
  $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized -fcx-fortran-rules>)
if(OPDOCK_SANITIZE)
  # Optimizing Eigen's code with all its checks would take many minutes.
  target_compile_options(cpu-linalg PRIVATE -O0)
endif()
