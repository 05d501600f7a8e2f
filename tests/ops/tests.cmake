opdock_add_tests(ops opdock::cpp opdock-conform)
add_dependencies(ops-test plugins)
# The families' files are short, and would each spend their time on the same headers.
opdock_precompile(ops-test ops/bench.h)

set(on_cuda 0)
if(TARGET cuda-emulated AND NOT OPDOCK_SANITIZE MATCHES "thread")
  set(on_cuda 1)
  add_dependencies(ops-test cuda-emulated)
  # A sanitizer's dlopen knows nothing of the caller's RPATH.
  set_tests_properties(ops PROPERTIES
    ENVIRONMENT "LD_LIBRARY_PATH=${CMAKE_CURRENT_BINARY_DIR}/cuda/emulator")
endif()
if(TARGET opencl-plugin)
  add_dependencies(ops-test opencl-plugin)
endif()
set_source_files_properties(ops/backends.cc PROPERTIES COMPILE_DEFINITIONS
  "OPDOCK_ONEDNN=$<BOOL:${OPDOCK_ONEDNN}>;OPDOCK_CUDA=${on_cuda};OPDOCK_OPENCL=$<TARGET_EXISTS:opencl-plugin>")
