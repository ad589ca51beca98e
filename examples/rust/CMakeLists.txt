# tests/hosts/rust builds the whole Cargo workspace, this program included.
if(TARGET rust_programs)
  add_test(NAME example.rust COMMAND "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/example_rust")
  set_tests_properties(example.rust PROPERTIES TIMEOUT 120 ENVIRONMENT "${TENSORSPAN_NATIVE_ENV}")
endif()
