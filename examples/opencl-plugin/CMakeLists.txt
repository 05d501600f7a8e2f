cmake_minimum_required(VERSION 3.25)
project(opdock-opencl LANGUAGES CXX)

find_package(opdock REQUIRED)
find_package(OpenCL 1.2 REQUIRED)

opdock_add_plugin(opencl
  plugin.cc device.cc launch.cc elementwise.cc fusion.cc layers.cc pooling.cc training.cc)
target_link_libraries(opencl PRIVATE OpenCL::OpenCL ${CMAKE_DL_LIBS})

configure_file(opencl.toml opencl.toml COPYONLY)
