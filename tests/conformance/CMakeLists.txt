# Every bridge that runs on the CPU, with every other. The same run writes or checks docs/support.md.
set(suite "${CMAKE_COMMAND}" -E env ${TENSORSPAN_PYTHON_ENV} "${TENSORSPAN_FRAMEWORKS_PYTHON}" -B
          "${CMAKE_CURRENT_SOURCE_DIR}" --places cpu)
if(TENSORSPAN_DEPS)
  list(INSERT suite 3
       "TENSORSPAN_ONNXRUNTIME=${TENSORSPAN_DEPS}/onnxruntime/lib/libonnxruntime.so.1")
endif()

add_test(NAME conformance.cpu COMMAND ${suite} --page check)
set_tests_properties(conformance.cpu PROPERTIES TIMEOUT 600)

add_custom_target(support_page COMMAND ${suite} --page write USES_TERMINAL VERBATIM)
