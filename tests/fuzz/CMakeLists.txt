# Each NAME_fuzz.c is a libFuzzer target. They need a clang build with fuzzer-no-link among its
# sanitizers; any other build only compiles them, so that they are linted.
file(GLOB sources CONFIGURE_DEPENDS *_fuzz.c)
set(TENSORSPAN_FUZZ_LIMIT "-runs=200000" CACHE STRING "What ends each fuzz test")
add_custom_target(fuzzers)

foreach(source IN LISTS sources)
  get_filename_component(target "${source}" NAME_WE)
  string(REGEX REPLACE "_fuzz$" "" name ${target})
  if(TENSORSPAN_SANITIZE MATCHES "fuzzer")
    add_executable(${target} "${source}")
    target_link_options(${target} PRIVATE -fsanitize=fuzzer)
    add_dependencies(fuzzers ${target})
    set(corpus "${CMAKE_CURRENT_BINARY_DIR}/corpus/${name}")
    file(MAKE_DIRECTORY "${corpus}")
    file(GLOB seeds CONFIGURE_DEPENDS "seeds/${name}")
    add_test(NAME fuzz.${name}
             COMMAND ${target} -seed=1 -max_len=4096 ${TENSORSPAN_FUZZ_LIMIT} "${corpus}" ${seeds})
    set_tests_properties(fuzz.${name} PROPERTIES LABELS fuzz
                         ENVIRONMENT "${TENSORSPAN_FAKE_CUDA_ENV};${TENSORSPAN_SANITIZER_ENV}")
  else()
    add_library(${target} OBJECT "${source}")
  endif()
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/core"
                                               "${PROJECT_SOURCE_DIR}/tests")
  target_link_libraries(${target} PRIVATE tensorspan::static fake_cuda)
endforeach()

target_link_libraries(signature_fuzz PRIVATE tensorspan::ffi)
