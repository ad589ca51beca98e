# Users build this with pip, as tests/python_package does. These targets give it our warnings.
foreach(name array matrix)
  add_library(example_tiny${name} MODULE ${name}.c)
  target_compile_definitions(example_tiny${name} PRIVATE Py_LIMITED_API=0x030B0000)
  target_compile_options(example_tiny${name} PRIVATE -Wno-missing-prototypes)
  target_include_directories(example_tiny${name} PRIVATE
                             "${PROJECT_SOURCE_DIR}/bindings/python/include")
  target_link_libraries(example_tiny${name} PRIVATE tensorspan::headers Python::Module)
  set_target_properties(example_tiny${name} PROPERTIES OUTPUT_NAME tiny${name} PREFIX ""
                        SUFFIX .abi3.so LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
endforeach()

add_test(NAME example.extension
         COMMAND "${TENSORSPAN_FRAMEWORKS_PYTHON}" "${CMAKE_CURRENT_SOURCE_DIR}/use_array.py")
set_tests_properties(example.extension PROPERTIES TIMEOUT 120 ENVIRONMENT
                     "PYTHONPATH=${PROJECT_BINARY_DIR}/python:${CMAKE_CURRENT_BINARY_DIR}")
