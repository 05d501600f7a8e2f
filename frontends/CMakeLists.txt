add_subdirectory(tf-c-api)
add_subdirectory(cpp)
add_subdirectory(cli)

option(OPDOCK_PYTHON "Build the Python package, which needs nanobind" OFF)
if(OPDOCK_PYTHON)
  add_subdirectory(python)
endif()
