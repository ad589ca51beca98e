# It downloads distilgpt2 (350 MB) from the Hugging Face hub, once.
add_test(NAME example.refresh COMMAND "${TENSORSPAN_FRAMEWORKS_PYTHON}"
                                      "${CMAKE_CURRENT_SOURCE_DIR}/refresh.py")
set_tests_properties(example.refresh PROPERTIES TIMEOUT 600 PROCESSORS 2
                     ENVIRONMENT "${TENSORSPAN_PYTHON_ENV}")
