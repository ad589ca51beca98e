# The test builds the template as its user would, out of tree. This target gives it our warnings.
add_library(example_bridge OBJECT bridge.c)
target_link_libraries(example_bridge PRIVATE tensorspan::headers Python::Module)

add_test(NAME example.bridge
         COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/build-and-test" "${CMAKE_CURRENT_BINARY_DIR}/plugins")
set_tests_properties(example.bridge PROPERTIES TIMEOUT 120 ENVIRONMENT
                     "${TENSORSPAN_PYTHON_ENV};PYTHON=${TENSORSPAN_FRAMEWORKS_PYTHON}")
