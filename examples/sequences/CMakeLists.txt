add_test(NAME example.sequences
         COMMAND "${TENSORSPAN_FRAMEWORKS_PYTHON}" "${CMAKE_CURRENT_SOURCE_DIR}/sequences.py")
set_tests_properties(example.sequences PROPERTIES TIMEOUT 300
                                                  ENVIRONMENT "${TENSORSPAN_PYTHON_ENV}")
