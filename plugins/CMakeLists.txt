add_subdirectory(std-ops)
add_subdirectory(cpu-portable)
add_subdirectory(checkpoint)

option(OPDOCK_ONEDNN "Build the cpu-onednn plugin" ON)
if(OPDOCK_ONEDNN)
  add_subdirectory(cpu-onednn)
endif()
