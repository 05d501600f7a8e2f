cmake_minimum_required(VERSION 3.25)
project(opdock-std-ops LANGUAGES CXX)
include(../bundled-plugin.cmake)

opdock_add_bundled_plugin(std-ops)
opdock_list_op_files(std-ops std_ops)
