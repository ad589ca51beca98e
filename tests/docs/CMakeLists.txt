tensorspan_add_pytest(docs.samples samples_test.py)
set_property(TEST docs.samples APPEND PROPERTY ENVIRONMENT
             "DLPACK_INCLUDE_DIR=${TENSORSPAN_DLPACK_INCLUDE_DIR}" ${TENSORSPAN_NATIVE_ENV})
