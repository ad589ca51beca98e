find_library(TENSORSPAN_CBLAS_LIBRARY NAMES cblas blas openblas REQUIRED
             HINTS "${TENSORSPAN_DEPS}/frameworks/lib")
add_test(NAME example.blas
         COMMAND "${TENSORSPAN_FRAMEWORKS_PYTHON}" "${CMAKE_CURRENT_SOURCE_DIR}/sgemm.py"
                 "${TENSORSPAN_CBLAS_LIBRARY}")
set_tests_properties(example.blas PROPERTIES TIMEOUT 300 ENVIRONMENT "${TENSORSPAN_PYTHON_ENV}")
