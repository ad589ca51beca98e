add_test(NAME example.lua
         COMMAND "${PROJECT_BINARY_DIR}/lua" "${CMAKE_CURRENT_SOURCE_DIR}/paddle_layer.lua")
set_tests_properties(example.lua PROPERTIES TIMEOUT 120 ENVIRONMENT "${TENSORSPAN_NATIVE_ENV}")
