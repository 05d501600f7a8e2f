# A user's project, on an installed opdock.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

find_package(opdock 0.1 REQUIRED)

add_executable(train train.cc)
target_link_libraries(train PRIVATE opdock::cpp)
