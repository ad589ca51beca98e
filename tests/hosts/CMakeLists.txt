# Julia and Rust cannot load libraries that were built with a C sanitizer.
if(TENSORSPAN_SANITIZE)
  return()
endif()

find_program(TENSORSPAN_JULIA julia HINTS "${TENSORSPAN_DEPS}/julia/bin" REQUIRED)
find_program(TENSORSPAN_CARGO cargo HINTS ENV CARGO_HOME "$ENV{HOME}/.cargo" PATH_SUFFIXES bin
             REQUIRED)

add_subdirectory(julia)
add_subdirectory(rust)

tensorspan_add_pytest(package.julia package_test.py::test_julia_pkg_develop)
set_property(TEST package.julia PROPERTY LABELS package)
set_property(TEST package.julia APPEND PROPERTY ENVIRONMENT ${TENSORSPAN_NATIVE_ENV}
             "JULIA=${TENSORSPAN_JULIA}")
