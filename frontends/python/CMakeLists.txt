# The Python package, laid out in the build folder's python/opdock as it is in the wheel.

find_package(Python 3.11 REQUIRED
  COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

set(package "${PROJECT_BINARY_DIR}/python/opdock")
file(GLOB sources CONFIGURE_DEPENDS src/*.cc)
nanobind_add_module(python-core STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN opdock ${sources})
target_link_libraries(python-core PRIVATE opdock::cpp)
target_link_options(python-core PRIVATE "LINKER:--exclude-libs,ALL" "LINKER:--as-needed")
set_target_properties(python-core PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY "${package}"
  BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN/lib")
# These spend their time in the compiler, on templates. -O1 still inlines what a run calls.
set_source_files_properties(src/graph.cc src/records.cc src/runtime.cc src/training.cc src/values.cc
  PROPERTIES COMPILE_OPTIONS -O1)

file(GLOB modules CONFIGURE_DEPENDS opdock/*.py opdock/*.pyi opdock/py.typed)
file(MAKE_DIRECTORY "${package}/share/opdock")
foreach(target IN LISTS modules ITEMS "${PROJECT_BINARY_DIR}/bin" "${PROJECT_BINARY_DIR}/lib")
  cmake_path(GET target FILENAME name)
  file(CREATE_LINK "${target}" "${package}/${name}" SYMBOLIC)
endforeach()
file(CREATE_LINK "${PROJECT_SOURCE_DIR}/configs" "${package}/share/opdock/configs" SYMBOLIC)

add_custom_command(OUTPUT "${package}/ops.py" VERBATIM
  COMMAND "${CMAKE_COMMAND}" -E env "PYTHONPATH=${package}/.." "${Python_EXECUTABLE}" -BP
    "${CMAKE_CURRENT_SOURCE_DIR}/generate_ops.py" "$<TARGET_FILE:std-ops>" "${package}/ops.py"
  DEPENDS generate_ops.py python-core std-ops
  COMMENT "Generating the op builders for Python")
add_custom_target(python ALL DEPENDS "${package}/ops.py")
add_dependencies(python plugins)

if(SKBUILD)
  opdock_install(python-core . python)
  install(FILES ${modules} "${package}/ops.py" DESTINATION . COMPONENT python)
endif()
