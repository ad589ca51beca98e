# Paddle's GPU logic, with the CPU build relabelled on the fake driver. `run` is what checks a card.
set(environment ${TENSORSPAN_PYTHON_ENV} "${TENSORSPAN_FAKE_CUDA_ENV}")
foreach(release frameworks oldest)
  string(TOUPPER ${release} variable)
  add_test(NAME paddle.${release} COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/run")
  set_tests_properties(paddle.${release} PROPERTIES TIMEOUT 600 ENVIRONMENT
                       "${environment};PYTHON=${TENSORSPAN_${variable}_PYTHON}")
endforeach()

# bridges.frameworks runs this file with today's Paddle.
add_test(NAME paddle.oldest_cpu WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}/tests/bridges"
         COMMAND "${TENSORSPAN_OLDEST_PYTHON}" -m pytest -q -p no:cacheprovider test_paddle.py)
set_tests_properties(paddle.oldest_cpu PROPERTIES TIMEOUT 600
                                                  ENVIRONMENT "${TENSORSPAN_PYTHON_ENV}")
