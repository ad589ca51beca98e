add_test(NAME example.onnx_model
         COMMAND "${TENSORSPAN_FRAMEWORKS_PYTHON}" "${CMAKE_CURRENT_SOURCE_DIR}/write_model.py"
                 "${PROJECT_BINARY_DIR}/tiny.onnx")
set_tests_properties(example.onnx_model PROPERTIES FIXTURES_SETUP onnx_model TIMEOUT 120)
