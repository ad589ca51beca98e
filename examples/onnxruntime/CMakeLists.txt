add_test(NAME example.onnx_model
         COMMAND "${TENSORSPAN_FRAMEWORKS_PYTHON}" "${CMAKE_CURRENT_SOURCE_DIR}/write_model.py"
                 "${PROJECT_BINARY_DIR}/tiny.onnx")
set_tests_properties(example.onnx_model PROPERTIES FIXTURES_SETUP onnx_model TIMEOUT 120)

add_executable(example_onnxruntime main.c)
target_link_libraries(example_onnxruntime PRIVATE tensorspan)
add_test(NAME example.onnxruntime COMMAND example_onnxruntime "${PROJECT_BINARY_DIR}/tiny.onnx")
set_tests_properties(example.onnxruntime PROPERTIES FIXTURES_REQUIRED onnx_model TIMEOUT 120
                     ENVIRONMENT "${TENSORSPAN_NATIVE_ENV}")
