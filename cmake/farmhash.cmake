# Sets FARMHASH_LIBRARY. A system without a package, such as conda-forge, builds it from its source.
# Offline, -DFETCHCONTENT_SOURCE_DIR_FARMHASH=DIR names a checkout.
find_library(FARMHASH_LIBRARY farmhash)
if(FARMHASH_LIBRARY)
  return()
endif()

set(FARMHASH_LIBRARY farmhash)
include(FetchContent)
message(STATUS "FarmHash is not installed, so it is built from its source")
FetchContent_Declare(farmhash
  GIT_REPOSITORY https://github.com/google/farmhash.git
  GIT_TAG 0d859a811870d10f53a594927d0d0b97573ad06d)
FetchContent_MakeAvailable(farmhash)

add_library(farmhash STATIC "${farmhash_SOURCE_DIR}/src/farmhash.cc")
target_include_directories(farmhash SYSTEM PUBLIC "${farmhash_SOURCE_DIR}/src")
target_compile_options(farmhash PRIVATE -w)
set_target_properties(farmhash PROPERTIES POSITION_INDEPENDENT_CODE ON)
