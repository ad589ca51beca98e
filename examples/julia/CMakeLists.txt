# tests/hosts/julia finds Julia and precompiles the package.
if(TARGET julia_package)
  get_target_property(julia julia_package JULIA_COMMAND)
  get_target_property(julia_env julia_package JULIA_ENV)
  add_test(NAME example.julia COMMAND ${julia} "${CMAKE_CURRENT_SOURCE_DIR}/run_model.jl"
                                      "${PROJECT_BINARY_DIR}/tiny.onnx")
  set_tests_properties(example.julia PROPERTIES TIMEOUT 120 FIXTURES_REQUIRED onnx_model
                       ENVIRONMENT "${julia_env};${TENSORSPAN_NATIVE_ENV}")
endif()
