# The launcher has to belong to the MPI that mpi4py was built for.
get_filename_component(programs "${TENSORSPAN_FRAMEWORKS_PYTHON}" DIRECTORY)
find_program(TENSORSPAN_MPIEXEC mpiexec HINTS "${programs}")
add_test(NAME example.broadcast COMMAND "${TENSORSPAN_MPIEXEC}" -n 3
         "${TENSORSPAN_FRAMEWORKS_PYTHON}" "${CMAKE_CURRENT_SOURCE_DIR}/broadcast.py")
set_tests_properties(example.broadcast PROPERTIES TIMEOUT 300 PROCESSORS 2
                     ENVIRONMENT "${TENSORSPAN_PYTHON_ENV}")
