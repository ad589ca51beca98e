add_test(NAME example.luajit
         COMMAND "${PROJECT_BINARY_DIR}/luajit" "${CMAKE_CURRENT_SOURCE_DIR}/onnx_model.lua"
                 "${PROJECT_BINARY_DIR}/tiny.onnx")
set_tests_properties(example.luajit PROPERTIES TIMEOUT 120 FIXTURES_REQUIRED onnx_model
                                               ENVIRONMENT "${TENSORSPAN_NATIVE_ENV}")
