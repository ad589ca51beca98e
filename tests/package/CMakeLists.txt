tensorspan_add_pytest(package.c c_test.py)
set_property(TEST package.c PROPERTY LABELS package)
set_property(TEST package.c APPEND PROPERTY ENVIRONMENT "TENSORSPAN_DEPS=${TENSORSPAN_DEPS}")

tensorspan_add_pytest(package.declarations declarations_test.py)
set_property(TEST package.declarations APPEND PROPERTY ENVIRONMENT
             "DLPACK_INCLUDE_DIR=${TENSORSPAN_DLPACK_INCLUDE_DIR}"
             "ONNXRUNTIME_INCLUDE_DIR=${TENSORSPAN_ONNXRUNTIME_INCLUDE_DIR}")

tensorspan_add_pytest(package.layers layers_test.py)

if(NOT TENSORSPAN_SANITIZE)
  add_library(static_plugin MODULE hosts/plugin.c)
  target_link_libraries(static_plugin PRIVATE tensorspan::static)
  add_executable(unload hosts/unload.c)
  target_link_libraries(unload PRIVATE ${CMAKE_DL_LIBS})
  add_executable(fork_closures hosts/fork_closures.c)
  target_link_libraries(fork_closures PRIVATE tensorspan::ffi Threads::Threads)
  add_executable(cpp_host hosts/cpp_host.c)
  target_link_libraries(cpp_host PRIVATE tensorspan::tensorspan "-Wl,--no-as-needed" stdc++)
  set_target_properties(static_plugin unload fork_closures cpp_host PROPERTIES PREFIX ""
                        LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}"
                        RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  tensorspan_add_pytest(package.hosts hosts_test.py)
  set_property(TEST package.hosts APPEND PROPERTY ENVIRONMENT ${TENSORSPAN_NATIVE_ENV})
endif()
