# Julia and Rust cannot load libraries that were built with a C sanitizer.
if(TENSORSPAN_SANITIZE)
  return()
endif()

find_program(TENSORSPAN_JULIA julia HINTS "${TENSORSPAN_DEPS}/julia/bin" REQUIRED)
find_program(TENSORSPAN_CARGO cargo HINTS ENV CARGO_HOME "$ENV{HOME}/.cargo" PATH_SUFFIXES bin
             REQUIRED)

add_subdirectory(julia)
add_subdirectory(rust)

tensorspan_add_pytest(hosts.abilities abilities_test.py)
get_target_property(julia_env julia_package JULIA_ENV)
set_property(TEST hosts.abilities APPEND PROPERTY ENVIRONMENT ${julia_env} ${TENSORSPAN_NATIVE_ENV}
             ${TENSORSPAN_FAKE_CUDA_ENV} "JULIA=${TENSORSPAN_JULIA}" "CARGO=${TENSORSPAN_CARGO}")
set_tests_properties(hosts.abilities PROPERTIES FIXTURES_REQUIRED onnx_model)
