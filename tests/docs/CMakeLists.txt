tensorspan_add_pytest(docs.samples samples_test.py)
set_property(TEST docs.samples APPEND PROPERTY ENVIRONMENT
             "DLPACK_INCLUDE_DIR=${TENSORSPAN_DLPACK_INCLUDE_DIR}" ${TENSORSPAN_NATIVE_ENV})

tensorspan_add_pytest(docs.quick_starts quick_start_test.py)
set_tests_properties(docs.quick_starts PROPERTIES LABELS package TIMEOUT 900)
