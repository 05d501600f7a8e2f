add_subdirectory(tf-c-api)
