# opdock_precompile(TARGET HEADER...) precompiles headers that nearly all of a target's files include.
# Reading those takes longer than compiling most of our files. A file that is compiled with -O0 in an
# optimized target needs the property SKIP_PRECOMPILE_HEADERS.
function(opdock_precompile target)
  target_precompile_headers(${target} PRIVATE ${ARGN})
  if(CCACHE_PROGRAM)
    # ccache asks for the first setting. With the second it tells headers apart by their own text.
    set_target_properties(${target} PROPERTIES CXX_COMPILER_LAUNCHER
      "env;CCACHE_SLOPPINESS=pch_defines,time_macros;CCACHE_DEPEND=1;${CCACHE_PROGRAM}")
    target_compile_options(${target}
      PRIVATE "$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")
  endif()
endfunction()
