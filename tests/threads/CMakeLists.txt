# Criterion does not run under ThreadSanitizer, so this has a main of its own.
add_executable(thread_tests races.c)
target_link_libraries(thread_tests PRIVATE tensorspan::ffi fake_cuda Threads::Threads)
add_dependencies(thread_tests plugin_good)

foreach(race handover release streams copies bridges channels non_blocking ffi)
  add_test(NAME threads.${race} COMMAND thread_tests ${race})
  set_tests_properties(threads.${race} PROPERTIES LABELS threads TIMEOUT 120 ENVIRONMENT
    "${TENSORSPAN_FAKE_CUDA_ENV};TENSORSPAN_BRIDGE_PATH=${PROJECT_BINARY_DIR}/tests/core/plugins")
endforeach()
