cmake_minimum_required(VERSION 3.25)
project(opdock-cpu-onednn LANGUAGES CXX)
include(../bundled-plugin.cmake)

# oneDNN's own CMake package demands OpenCL's headers, which the CPU engine does not need.
find_path(DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.hpp REQUIRED)
find_library(DNNL_LIBRARY dnnl REQUIRED)

opdock_add_bundled_plugin(cpu-onednn)
target_include_directories(cpu-onednn SYSTEM PRIVATE "${DNNL_INCLUDE_DIR}")
target_link_libraries(cpu-onednn PRIVATE "${DNNL_LIBRARY}" ${CMAKE_DL_LIBS})
set_source_files_properties(convolution.cc convolver_input_gradient.cc convolver_termwise.cc
  PROPERTIES COMPILE_OPTIONS -fopenmp-simd)

file(GLOB simd_sources CONFIGURE_DEPENDS simd/*.cc)
set_source_files_properties(${simd_sources} PROPERTIES
  COMPILE_OPTIONS "-O3;-fno-tree-vectorize;-fno-math-errno;-ffp-contract=fast")

# Compiles simd/ once more, into the namespace `name`. Call this from the oldest instruction set to
# the newest: of an inline function that several objects define, the linker keeps the first copy,
# and that must be one that all its callers' CPUs can run.
function(add_instruction_set name)
  set(objects cpu-onednn-${name})
  add_library(${objects} OBJECT ${simd_sources})
  target_link_libraries(${objects} PRIVATE opdock::plugin-api)
  target_include_directories(${objects} PRIVATE . ..)
  target_compile_definitions(${objects} PRIVATE OPDOCK_ISA=${name})
  target_compile_options(${objects} PRIVATE ${ARGN})
  set_target_properties(${objects} PROPERTIES
    POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  target_sources(cpu-onednn PRIVATE $<TARGET_OBJECTS:${objects}>)
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_instruction_set(avx2 -mavx2 -mfma -mtune=skylake)
  add_instruction_set(avx512 -mavx512f -mavx512dq -mavx512vl -mfma -mtune=icelake-server)
endif()
