# The Lua, Julia and Rust tests use this bridge too, with TENSORSPAN_BRIDGE_PATH set to its folder.
add_library(tspan_bridge_ffi_test MODULE test_bridge.c)
target_link_libraries(tspan_bridge_ffi_test PRIVATE tensorspan::headers Threads::Threads
                                                    ${CMAKE_DL_LIBS})
set_target_properties(tspan_bridge_ffi_test PROPERTIES PREFIX ""
                      LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/test_bridges")

# These link the shared libraries, as a host does.
add_executable(test_ffi call_test.c closure_test.c release_test.c signature_test.c)
target_link_libraries(test_ffi PRIVATE tensorspan::ffi PkgConfig::CRITERION Threads::Threads)
add_dependencies(test_ffi tspan_bridge_ffi_test)
add_test(NAME ffi.suites COMMAND test_ffi --jobs 2)
set_tests_properties(ffi.suites PROPERTIES LABELS c TIMEOUT 120 ENVIRONMENT
  "TENSORSPAN_BRIDGE_PATH=${PROJECT_BINARY_DIR}/test_bridges;${TENSORSPAN_SANITIZER_ENV}")

tensorspan_add_pytest(ffi.headers headers_test.py)

add_executable(ffi_bench bench.c)
target_link_libraries(ffi_bench PRIVATE tensorspan::ffi)
