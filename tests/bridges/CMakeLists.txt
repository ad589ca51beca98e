# The Python bridges, through `import tensorspan`, against the real frameworks.
function(add_bridges_test name environment)
  add_test(NAME bridges.${name}
           COMMAND "${TENSORSPAN_FRAMEWORKS_PYTHON}" -B -m pytest -q -p no:cacheprovider ${ARGN}
           WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  set_tests_properties(bridges.${name} PROPERTIES TIMEOUT 600 ENVIRONMENT
                       "PYTHONPATH=${PROJECT_BINARY_DIR}/python;${environment}")
endfunction()

add_bridges_test(frameworks "" --ignore test_streams.py)

# A process of its own, since some frameworks would take the fake driver for a real one.
add_bridges_test(streams "${TENSORSPAN_FAKE_CUDA_ENV}" test_streams.py)
