set(demo "${TENSORSPAN_FRAMEWORKS_PYTHON}" "${CMAKE_CURRENT_SOURCE_DIR}/demo.py")
add_test(NAME example.demo COMMAND ${demo} numpy paddle torch)
set_tests_properties(example.demo PROPERTIES TIMEOUT 300 ENVIRONMENT "${TENSORSPAN_PYTHON_ENV}")

add_test(NAME example.demo_on_fake_driver COMMAND ${demo} numpy)
set_tests_properties(example.demo_on_fake_driver PROPERTIES TIMEOUT 60
                     ENVIRONMENT "${TENSORSPAN_PYTHON_ENV};${TENSORSPAN_FAKE_CUDA_ENV}"
                     PASS_REGULAR_EXPRESSION "On cuda:0.*reads \\[1.0, 2.0.*seen by all")
