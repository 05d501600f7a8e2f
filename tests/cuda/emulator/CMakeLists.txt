# The cuda plugin without a GPU: the same host code, the kernels built by the host compiler, and a
# stand-in for NVIDIA's libraries.
set(OPDOCK_PLUGIN_DIR "${CMAKE_CURRENT_BINARY_DIR}")
set(plugin_source "${PROJECT_SOURCE_DIR}/plugins/cuda")
add_compile_options(-O1 -fno-strict-aliasing)

find_package(Boost REQUIRED COMPONENTS context)
add_library(cuda-emulator SHARED blocks.cc runtime.cc cublas.cc cudnn.cc)
target_link_libraries(cuda-emulator PRIVATE Boost::context)
target_include_directories(cuda-emulator PRIVATE $<TARGET_PROPERTY:cuda-host,INCLUDE_DIRECTORIES>)
target_include_directories(cuda-emulator SYSTEM PRIVATE
  $<TARGET_PROPERTY:cuda-host,INTERFACE_SYSTEM_INCLUDE_DIRECTORIES>)
set_target_properties(cuda-emulator PROPERTIES LIBRARY_OUTPUT_DIRECTORY .)
# The plugin's own search finds these first, through its RPATH.
foreach(name libcublas.so.13 libcudnn.so.9)
  file(CREATE_LINK libcuda-emulator.so "${CMAKE_CURRENT_BINARY_DIR}/${name}" SYMBOLIC)
endforeach()

# A misaligned vector load traps, as it does on a GPU.
file(GLOB kernels CONFIGURE_DEPENDS "${plugin_source}/kernels/*.cu")
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX
  COMPILE_OPTIONS "-fsanitize=alignment;-fsanitize-undefined-trap-on-error")
opdock_add_plugin(cuda-emulated "${plugin_source}/plugin.cc" ${kernels})
target_link_libraries(cuda-emulated PRIVATE cuda-host cuda-emulator)
target_link_options(cuda-emulated PRIVATE LINKER:--disable-new-dtags)
set_target_properties(cuda-emulated PROPERTIES BUILD_RPATH_USE_ORIGIN OFF)
