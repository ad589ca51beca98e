tensorspan_add_pytest(package.c c_test.py)
set_property(TEST package.c PROPERTY LABELS package)
set_property(TEST package.c APPEND PROPERTY ENVIRONMENT
             "DLPACK_INCLUDE_DIR=${TENSORSPAN_DLPACK_INCLUDE_DIR}")

tensorspan_add_pytest(package.declarations declarations_test.py)
set_property(TEST package.declarations APPEND PROPERTY ENVIRONMENT
             "DLPACK_INCLUDE_DIR=${TENSORSPAN_DLPACK_INCLUDE_DIR}"
             "ONNXRUNTIME_INCLUDE_DIR=${TENSORSPAN_ONNXRUNTIME_INCLUDE_DIR}")

tensorspan_add_pytest(package.layers layers_test.py)
