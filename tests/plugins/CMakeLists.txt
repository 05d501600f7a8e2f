# Plugins that the tests load by path. They stay out of the folder of installed plugins.
set(OPDOCK_PLUGIN_DIR "${CMAKE_CURRENT_BINARY_DIR}")

opdock_add_plugin(plain-c plain_c.c)
target_compile_options(plain-c PRIVATE -pedantic)
opdock_add_plugin(vendor vendor.cc)
target_compile_options(vendor PRIVATE -O0)
opdock_add_plugin(abacus abacus.cc)
target_compile_options(abacus PRIVATE -O0)
opdock_add_plugin(tunable tunable.cc)
target_compile_options(tunable PRIVATE -O0)
opdock_add_plugin(extender extender.cc)
target_compile_options(extender PRIVATE -O0)
opdock_add_plugin(compiler compiler/device.cc compiler/plugin.cc compiler/steps.cc)
set_target_properties(compiler PROPERTIES UNITY_BUILD ON)
target_compile_options(compiler PRIVATE -O1)

# Without a build id, each patch of it is another build.
opdock_add_plugin(patched patched.c)
target_link_options(patched PRIVATE "LINKER:--build-id=none")

foreach(factor 1 2)
  add_library(factor-${factor} SHARED factor.c)
  target_compile_definitions(factor-${factor} PRIVATE FACTOR=${factor})
  target_link_options(factor-${factor} PRIVATE "LINKER:--build-id")
  set_target_properties(factor-${factor} PROPERTIES
    OUTPUT_NAME factor LIBRARY_OUTPUT_DIRECTORY factor-${factor})
endforeach()
opdock_add_plugin(dependent patched.c)
target_compile_definitions(dependent PRIVATE USES_FACTOR)
target_link_libraries(dependent PRIVATE factor-1)
set_target_properties(dependent PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN")

foreach(fault NEWER_ABI NO_ENTRY UNDEFINED_SYMBOL HALFWAY THROWS BAD_SIGNATURE REDEFINES)
  opdock_add_plugin(faulty-${fault} faulty.cc)
  target_compile_definitions(faulty-${fault} PRIVATE ${fault})
endforeach()

# Builds of one plugin, to swap.
foreach(build ONE TWO NO_KERNEL WRONG NEW_SIGNATURE SANITIZED)
  opdock_add_plugin(tagger-${build} tagger.cc)
  target_compile_definitions(tagger-${build} PRIVATE BUILD_${build})
  target_compile_options(tagger-${build} PRIVATE -O0)
endforeach()

get_directory_property(all BUILDSYSTEM_TARGETS)
add_custom_target(test-plugins DEPENDS ${all})
