tensorspan_add_pytest(python.package)
set_tests_properties(python.package PROPERTIES LABELS package TIMEOUT 900)
set_property(TEST python.package APPEND PROPERTY ENVIRONMENT "TENSORSPAN_DEPS=${TENSORSPAN_DEPS}")
