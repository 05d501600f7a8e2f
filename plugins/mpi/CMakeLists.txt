cmake_minimum_required(VERSION 3.25)
project(opdock-mpi LANGUAGES CXX)
include(../bundled-plugin.cmake)

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI 3 QUIET COMPONENTS CXX)
if(NOT MPI_CXX_FOUND)
  message(STATUS "The mpi plugin is left out: it needs Open MPI (libopenmpi-dev)")
  return()
endif()

opdock_add_bundled_plugin(mpi)
opdock_list_op_files(mpi mpi)
target_link_libraries(mpi PRIVATE MPI::MPI_CXX)
# This vectorizes the sums.
set_source_files_properties(ops/collectives/all_reduce.cc PROPERTIES COMPILE_OPTIONS -O3)
