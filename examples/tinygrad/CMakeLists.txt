add_test(NAME example.tinygrad
         COMMAND "${TENSORSPAN_FRAMEWORKS_PYTHON}" -B -m tensorspan.conformance --frameworks numpy
                 --adapter "${CMAKE_CURRENT_SOURCE_DIR}/tinygrad_adapter.py")
set_tests_properties(example.tinygrad PROPERTIES TIMEOUT 300 ENVIRONMENT "${TENSORSPAN_PYTHON_ENV}")
