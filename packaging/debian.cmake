# The Debian packages, for `cpack`. dpkg-shlibdeps finds what each needs of the system.

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The opdock authors" CACHE STRING "Maintainer of the Debian packages")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Runtime for TensorFlow graphs whose kernels live in plugins")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}")
set(CPACK_COMPONENTS_ALL runtime plugin-api dev libtensorflow ${optional_plugins})

# The remaining arguments are the packages that it needs besides shared libraries.
function(debian_package component name description)
  string(TOUPPER ${component} key)
  list(JOIN ARGN ", " depends)
  set(CPACK_DEBIAN_${key}_PACKAGE_NAME ${name} PARENT_SCOPE)
  set(CPACK_DEBIAN_${key}_PACKAGE_DEPENDS "${depends}" PARENT_SCOPE)
  set(CPACK_DEBIAN_${key}_DESCRIPTION "${description}" PARENT_SCOPE)
  # Only a package has this file, so it has a component to itself, in the package's group.
  install(FILES "${PROJECT_SOURCE_DIR}/LICENSE" DESTINATION share/doc/${name} RENAME copyright
    COMPONENT ${component}-copyright EXCLUDE_FROM_ALL)
  set(CPACK_COMPONENTS_ALL ${CPACK_COMPONENTS_ALL} ${component}-copyright PARENT_SCOPE)
  set(CPACK_COMPONENT_${key}_GROUP ${component} PARENT_SCOPE)
  set(CPACK_COMPONENT_${key}-COPYRIGHT_GROUP ${component} PARENT_SCOPE)
endfunction()

# The C++ ABI may change with each version. The plugin ABI only grows.
set(same_runtime "opdock (= ${PROJECT_VERSION})")
set(any_runtime "opdock (>= ${PROJECT_VERSION})")

# Tells dpkg that a package brings a library, so that others can depend on it. CPack's own way
# would warn of each plugin.
function(debian_library component shlibs)
  string(TOUPPER ${component} key)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${component}")
  file(WRITE "${folder}/shlibs" "${shlibs}\n")
  set(CPACK_DEBIAN_${key}_PACKAGE_CONTROL_EXTRA "${folder}/shlibs" PARENT_SCOPE)
endfunction()
debian_library(runtime "libopdock ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR} ${same_runtime}")
debian_library(libtensorflow "libtensorflow 2 opdock-libtensorflow")

debian_package(runtime opdock "The opdock program, its library, and portable CPU kernels.")
debian_package(dev opdock-dev "Headers, CMake and pkg-config files for programs and plugins."
  "${same_runtime}" libfmt-dev)
set(CPACK_COMPONENT_PLUGIN-API_GROUP dev)
debian_package(libtensorflow opdock-libtensorflow
  "A stand-in for TensorFlow's C library, with its headers." "${same_runtime}")
if(TARGET cpu-onednn)
  debian_package(cpu-onednn opdock-onednn "Tuned CPU kernels, on oneDNN." "${any_runtime}")
  list(APPEND recommended opdock-onednn)
endif()
if(TARGET cpu-linalg)
  debian_package(cpu-linalg opdock-linalg "Kernels that decompose matrices." "${any_runtime}")
  list(APPEND recommended opdock-linalg)
endif()
if(TARGET cpu-images)
  debian_package(cpu-images opdock-images "Kernels that decode and encode images." "${any_runtime}")
  list(APPEND recommended opdock-images)
endif()
list(JOIN recommended ", " CPACK_DEBIAN_RUNTIME_PACKAGE_RECOMMENDS)
if(TARGET opdock-serve)
  list(APPEND CPACK_COMPONENTS_ALL serve)
  debian_package(serve opdock-serve
    "A model server with TensorFlow Serving's APIs, and its systemd unit." "${same_runtime}")
  set(CPACK_DEBIAN_RUNTIME_PACKAGE_SUGGESTS opdock-serve)
endif()
if(TARGET cuda)
  debian_package(cuda opdock-cuda "Kernels for NVIDIA GPUs. They need NVIDIA's driver."
    "${any_runtime}")
  # The plugin opens these itself, and they come from NVIDIA's repository or from outside apt.
  set(CPACK_DEBIAN_CUDA_PACKAGE_RECOMMENDS "libcublas.so.13 | libcublas-13-0, libcudnn9-cuda-13")
endif()
if(TARGET mpi)
  debian_package(mpi opdock-mpi "Collective ops for training on several machines."
    "${any_runtime}" openmpi-bin)
endif()

include(CPack)
