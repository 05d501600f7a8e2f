# A user's project that builds opdock as a part of itself: with FetchContent if REPOSITORY names a
# git repository, and otherwise with add_subdirectory.
cmake_minimum_required(VERSION 3.25)
project(embedding LANGUAGES CXX)

if(REPOSITORY)
  include(FetchContent)
  FetchContent_Declare(opdock GIT_REPOSITORY "${REPOSITORY}" GIT_TAG HEAD)
  FetchContent_MakeAvailable(opdock)
else()
  add_subdirectory(../../.. opdock EXCLUDE_FROM_ALL)
endif()

add_executable(train ../consumer/train.cc)
target_link_libraries(train PRIVATE opdock::cpp)
