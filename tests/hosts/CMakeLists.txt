# Julia and Rust cannot load libraries that were built with a C sanitizer.
if(TENSORSPAN_SANITIZE)
  return()
endif()

find_program(TENSORSPAN_JULIA julia HINTS "${TENSORSPAN_DEPS}/julia/bin" REQUIRED)
find_program(TENSORSPAN_CARGO cargo HINTS ENV CARGO_HOME "$ENV{HOME}/.cargo" PATH_SUFFIXES bin
             REQUIRED)

add_subdirectory(julia)
add_subdirectory(rust)
