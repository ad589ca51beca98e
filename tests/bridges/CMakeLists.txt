# The Python bridges, through `import tensorspan`, against the real frameworks.
tensorspan_add_pytest(bridges.frameworks --ignore test_streams.py --ignore test_advice.py)

# A process of its own, since some frameworks would take the fake driver for a real one.
tensorspan_add_pytest(bridges.streams test_streams.py test_advice.py)
set_property(TEST bridges.streams APPEND PROPERTY ENVIRONMENT "${TENSORSPAN_FAKE_CUDA_ENV}")

# The oldest torch and Paddle, which take other routes.
add_test(NAME bridges.oldest WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
         COMMAND "${TENSORSPAN_OLDEST_PYTHON}" -m pytest -q -p no:cacheprovider test_torch.py
                 test_pairs.py)
set_tests_properties(bridges.oldest PROPERTIES TIMEOUT 600 ENVIRONMENT "${TENSORSPAN_PYTHON_ENV}")
