add_subdirectory(tf-c-api)
add_subdirectory(cpp)
add_subdirectory(cli)
