add_test(NAME example.jax_loss
         COMMAND "${TENSORSPAN_FRAMEWORKS_PYTHON}" "${CMAKE_CURRENT_SOURCE_DIR}/train.py")
set_tests_properties(example.jax_loss PROPERTIES TIMEOUT 300
                                                  ENVIRONMENT "${TENSORSPAN_PYTHON_ENV}")
