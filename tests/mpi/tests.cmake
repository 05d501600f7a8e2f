# mpi-test starts jobs whose ranks run mpi-rank-tests.
find_program(MPIEXEC_EXECUTABLE mpiexec REQUIRED)
add_executable(mpi-rank-tests
  mpi/rank/collectives_test.cc mpi/rank/main_thread_test.cc mpi/rank/training_test.cc)
target_link_libraries(mpi-rank-tests PRIVATE test-support opdock::cpp)
set_target_properties(mpi-rank-tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY . ENABLE_EXPORTS ON)

opdock_add_tests(mpi)
add_dependencies(mpi-test mpi-rank-tests fashion-mnist)
target_compile_definitions(mpi-test PRIVATE
  MPIEXEC="${MPIEXEC_EXECUTABLE}" RANK_TESTS="$<TARGET_FILE:mpi-rank-tests>")
