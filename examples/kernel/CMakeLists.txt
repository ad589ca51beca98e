# saxpy.c and saxpy.cu use nothing of tensorspan. tests/calls builds them, for every language.
add_test(NAME example.kernel_saxpy
         COMMAND "${TENSORSPAN_FRAMEWORKS_PYTHON}" "${CMAKE_CURRENT_SOURCE_DIR}/use_saxpy.py"
                 $<TARGET_FILE:sample_saxpy>)
set_tests_properties(example.kernel_saxpy PROPERTIES TIMEOUT 300
                     ENVIRONMENT "${TENSORSPAN_PYTHON_ENV}")

# scale.c is the other way: a Python extension that uses the C API itself.
add_library(example_kernel MODULE scale.c launch.c)
target_link_libraries(example_kernel PRIVATE tensorspan::tensorspan Python::Module)
set_target_properties(example_kernel PROPERTIES OUTPUT_NAME scale PREFIX "" SUFFIX .abi3.so
                      LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")

add_test(NAME example.kernel
         COMMAND "${TENSORSPAN_FRAMEWORKS_PYTHON}" "${CMAKE_CURRENT_SOURCE_DIR}/use_scale.py")
set_tests_properties(example.kernel PROPERTIES TIMEOUT 300
                     ENVIRONMENT "PYTHONPATH=${CMAKE_CURRENT_BINARY_DIR}")
