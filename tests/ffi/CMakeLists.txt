# The Lua, Julia and Rust tests use this bridge too, with TENSORSPAN_BRIDGE_PATH set to its folder.
add_library(tspan_bridge_ffi_test MODULE test_bridge.c)
target_link_libraries(tspan_bridge_ffi_test PRIVATE tensorspan::headers Threads::Threads
                                                    ${CMAKE_DL_LIBS})
set_target_properties(tspan_bridge_ffi_test PROPERTIES PREFIX ""
                      LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/test_bridges")
