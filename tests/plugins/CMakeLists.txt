# Plugins that the tests load by path. They stay out of the folder of installed plugins.
set(OPDOCK_PLUGIN_DIR "${CMAKE_CURRENT_BINARY_DIR}")

opdock_add_plugin(plain-c plain_c.c)
target_compile_options(plain-c PRIVATE -pedantic)
opdock_add_plugin(vendor vendor.cc)
target_compile_options(vendor PRIVATE -O0)
opdock_add_plugin(abacus abacus.cc)
target_compile_options(abacus PRIVATE -O0)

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
