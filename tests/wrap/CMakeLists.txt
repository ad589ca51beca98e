tensorspan_add_pytest(wrap.frameworks)

add_test(NAME wrap.oldest WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
         COMMAND "${TENSORSPAN_OLDEST_PYTHON}" -m pytest -q -p no:cacheprovider test_oldest.py)
set_tests_properties(wrap.oldest PROPERTIES TIMEOUT 600 ENVIRONMENT "${TENSORSPAN_PYTHON_ENV}")
