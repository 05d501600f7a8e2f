option(OPDOCK_ONEDNN "Build the cpu-onednn plugin" ON)

set(bundled std-ops cpu-portable checkpoint)
if(OPDOCK_ONEDNN)
  list(APPEND bundled cpu-onednn)
endif()
foreach(plugin IN LISTS bundled)
  add_subdirectory(${plugin})
endforeach()

# Nothing links a plugin, so whoever needs them all asks for `plugins`. The target `main-plugins`
# leaves out the two that serve only a family of ops each.
add_custom_target(main-plugins DEPENDS ${bundled})
add_custom_target(plugins DEPENDS main-plugins)

option(OPDOCK_LINALG "Build the cpu-linalg plugin" ON)
if(OPDOCK_LINALG)
  add_subdirectory(cpu-linalg)
  add_dependencies(plugins cpu-linalg)
endif()

option(OPDOCK_IMAGES "Build the cpu-images plugin if its libraries are found" ON)
if(OPDOCK_IMAGES)
  add_subdirectory(cpu-images)
  if(TARGET cpu-images)
    add_dependencies(plugins cpu-images)
  endif()
endif()

# A machine without a driver builds the cuda plugin only with the whole project, or by name.
option(OPDOCK_CUDA "Build the cuda plugin if the CUDA Toolkit is found" ON)
if(OPDOCK_CUDA)
  add_subdirectory(cuda)
  find_library(NVIDIA_DRIVER libcuda.so.1 PATHS /usr/local/nvidia/lib64 /usr/lib/wsl/lib)
  if(TARGET cuda AND NVIDIA_DRIVER)
    add_dependencies(main-plugins cuda)
  endif()
endif()

option(OPDOCK_MPI "Build the mpi plugin if MPI is found" ON)
if(OPDOCK_MPI)
  add_subdirectory(mpi)
  if(TARGET mpi)
    add_dependencies(main-plugins mpi)
  endif()
endif()
