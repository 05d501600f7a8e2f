add_subdirectory(tf-c-api)
add_subdirectory(cli)
