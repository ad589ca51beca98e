# A process for each framework, since the loaders fork.
foreach(part torch paddle)
  tensorspan_add_pytest(prefetch.${part} test_${part}.py)
endforeach()

tensorspan_add_pytest(prefetch.fake_gpu test_fake_gpu.py)
set_property(TEST prefetch.fake_gpu APPEND PROPERTY ENVIRONMENT "${TENSORSPAN_FAKE_CUDA_ENV}")

foreach(part torch paddle)
  add_test(NAME prefetch.oldest_${part} WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
           COMMAND "${TENSORSPAN_OLDEST_PYTHON}" -m pytest -q -p no:cacheprovider test_${part}.py
                   -k "shuffled or object or recycled")
  set_tests_properties(prefetch.oldest_${part} PROPERTIES TIMEOUT 600
                       ENVIRONMENT "${TENSORSPAN_PYTHON_ENV}")
endforeach()
