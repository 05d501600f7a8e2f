find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_package(fmt REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS support/*.cc)
add_library(example-support STATIC ${sources})
target_link_libraries(example-support PUBLIC opdock::cpp fmt::fmt Threads::Threads PRIVATE ZLIB::ZLIB)

# Builds some_name.cc into the program some-name, along with the plugins that it loads.
function(opdock_add_example name)
  string(REPLACE "-" "_" stem ${name})
  add_executable(${name} ${stem}.cc)
  target_link_libraries(${name} PRIVATE example-support)
  add_dependencies(${name} std-ops cpu-portable checkpoint)
  if(OPDOCK_ONEDNN)
    add_dependencies(${name} cpu-onednn)
  endif()
endfunction()

opdock_add_example(fashion-mnist)
opdock_add_example(text-classifier)
opdock_add_example(word-vectors)
opdock_add_example(parallel-workers)
