# Every bridge that runs on the CPU, with every other. That run also checks docs/support.md, which
# the target support_page writes.
set(suite "${CMAKE_COMMAND}" -E env ${TENSORSPAN_PYTHON_ENV} ${TENSORSPAN_NATIVE_ENV}
          "${TENSORSPAN_FRAMEWORKS_PYTHON}" -B "${CMAKE_CURRENT_SOURCE_DIR}" --places cpu)
add_test(NAME conformance.cpu COMMAND ${suite} --page check)
set_tests_properties(conformance.cpu PROPERTIES TIMEOUT 600)
add_custom_target(support_page COMMAND ${suite} --page write USES_TERMINAL VERBATIM)

add_test(NAME conformance.oldest
         COMMAND "${TENSORSPAN_OLDEST_PYTHON}" -B "${CMAKE_CURRENT_SOURCE_DIR}" --places cpu
                 --frameworks numpy torch paddle python)
set_tests_properties(conformance.oldest PROPERTIES TIMEOUT 600
                     ENVIRONMENT "${TENSORSPAN_PYTHON_ENV}")

tensorspan_add_pytest(conformance.fake_gpu test_fake_gpu.py)
set_property(TEST conformance.fake_gpu APPEND PROPERTY ENVIRONMENT "${TENSORSPAN_FAKE_CUDA_ENV}")

tensorspan_add_pytest(conformance.outsiders test_outsiders.py)
