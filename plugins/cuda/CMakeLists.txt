cmake_minimum_required(VERSION 3.25)
project(opdock-cuda LANGUAGES CXX)
include(../bundled-plugin.cmake)

find_package(CUDAToolkit 13 QUIET)
if(CUDAToolkit_FOUND)
  find_path(CUDNN_INCLUDE_DIR cudnn.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
endif()
if(NOT CUDAToolkit_FOUND OR NOT CUDNN_INCLUDE_DIR)
  message(STATUS "The cuda plugin is left out: it needs the CUDA Toolkit 13 and cuDNN's headers")
  return()
endif()

set(OPDOCK_CUDA_ARCHITECTURES "75;80;90;100;120" CACHE STRING
  "GPUs to build machine code for, oldest first. Code for 80 also runs on 86 to 89.")

# All that runs on the host. The tests link it with other builds of the kernels.
file(GLOB_RECURSE host_sources CONFIGURE_DEPENDS device/*.cc drivers/*.cc fusion/*.cc ops/*.cc)
set(common_sources arguments blocks find_layer_norms find_updates fuser tensor_list)
list(TRANSFORM common_sources REPLACE ".+" "../common/\\0.cc")
add_library(cuda-host STATIC ${host_sources} ${common_sources})
opdock_list_op_files(cuda-host gpu Settings)
opdock_precompile(cuda-host <opdock/plugin/registration.hpp>)
target_link_libraries(cuda-host PUBLIC opdock::plugin-api ${CMAKE_DL_LIBS})
target_include_directories(cuda-host PUBLIC . ..)
target_include_directories(cuda-host SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS} "${CUDNN_INCLUDE_DIR}")
target_compile_definitions(cuda-host PUBLIC OPDOCK_VERSION="${OPDOCK_VERSION}")
set_target_properties(cuda-host PROPERTIES
  POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

# nvcc is called directly. CMake's CUDA language would translate each file once for each
# architecture, where this assembles one PTX for all, and keeps it for newer GPUs. The tests
# read that PTX from the folder `ptx`.
list(GET OPDOCK_CUDA_ARCHITECTURES 0 oldest)
list(TRANSFORM OPDOCK_CUDA_ARCHITECTURES PREPEND sm_ OUTPUT_VARIABLE codes)
list(JOIN codes , codes)
file(MAKE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/ptx")
file(GLOB kernel_sources CONFIGURE_DEPENDS kernels/*.cu)
foreach(source IN LISTS kernel_sources)
  cmake_path(GET source STEM name)
  set(object "${CMAKE_CURRENT_BINARY_DIR}/${name}.o")
  add_custom_command(OUTPUT "${object}"
    COMMAND "${CUDAToolkit_NVCC_EXECUTABLE}" -c "${source}"
      -o "${object}" -MD -MF "${object}.d" -std=c++20 -O2 --expt-relaxed-constexpr -lineinfo
      -arch=compute_${oldest} -code=${codes},compute_${oldest} --compress-mode=size
      -Xptxas=--warn-on-spills --keep --keep-dir ptx
      -Xcompiler=-fPIC,-fvisibility=hidden "$<$<BOOL:${OPDOCK_WERROR}>:-Werror=all-warnings>"
      "-I$<JOIN:$<TARGET_PROPERTY:cuda-host,INCLUDE_DIRECTORIES>,;-I>"
    DEPENDS "${source}" DEPFILE "${object}.d"
    COMMENT "Building CUDA object ${name}.o" COMMAND_EXPAND_LISTS VERBATIM)
  list(APPEND kernel_objects "${object}")
endforeach()

opdock_add_plugin(cuda plugin.cc ${kernel_objects})
target_link_libraries(cuda PRIVATE cuda-host CUDA::cudart_static)
