tensorspan_add_pytest(python.api --ignore fake_gpu)

# A process of its own, since some frameworks would take the fake driver for a real one.
tensorspan_add_pytest(python.fake_gpu fake_gpu)
set_property(TEST python.fake_gpu APPEND PROPERTY ENVIRONMENT "${TENSORSPAN_FAKE_CUDA_ENV}")

# The build's Python has mypy. It is often older than the frameworks', which tests the stable ABI.
add_test(NAME python.stubs
         COMMAND "${Python_EXECUTABLE}" -B -m mypy.stubtest tensorspan --ignore-unused-allowlist
                 --allowlist "${CMAKE_CURRENT_SOURCE_DIR}/stubtest_allowlist.txt")
set_tests_properties(python.stubs PROPERTIES TIMEOUT 300 ENVIRONMENT "${TENSORSPAN_PYTHON_ENV}")
