set(command "${TENSORSPAN_FRAMEWORKS_PYTHON}" "${CMAKE_CURRENT_SOURCE_DIR}/workers.py")
add_test(NAME example.workers COMMAND ${command} paddle)
add_test(NAME example.workers_torch COMMAND ${command} torch)
set_tests_properties(example.workers example.workers_torch PROPERTIES TIMEOUT 300
                     ENVIRONMENT "${TENSORSPAN_PYTHON_ENV}")
