# The launcher has to belong to the MPI that mpi4py was built for.
get_filename_component(programs "${TENSORSPAN_FRAMEWORKS_PYTHON}" DIRECTORY)
find_program(TENSORSPAN_MPIEXEC mpiexec HINTS "${programs}")
add_test(NAME example.mpi COMMAND "${TENSORSPAN_MPIEXEC}" -n 2 "${TENSORSPAN_FRAMEWORKS_PYTHON}"
                                  "${CMAKE_CURRENT_SOURCE_DIR}/exchange.py")
set_tests_properties(example.mpi PROPERTIES TIMEOUT 300 PROCESSORS 2
                     ENVIRONMENT "${TENSORSPAN_PYTHON_ENV}")
