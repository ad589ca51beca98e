# Random layouts and the reference loop, which the GPU's tests use too.
add_library(copy_layouts STATIC layouts.c numbers.c)
target_include_directories(copy_layouts PUBLIC .)
target_link_libraries(copy_layouts PUBLIC tensorspan::headers m)

tensorspan_add_suite(copy.cpu conversion_test.c errors_test.c layouts_test.c overlap_test.c
                              shortage.c threads_test.c trial.c values_test.c)
target_link_libraries(test_copy_cpu PRIVATE copy_layouts)
target_link_options(test_copy_cpu PRIVATE "LINKER:--wrap=malloc,--wrap=pthread_create")

# Too slow under a sanitizer, so it has no label.
tensorspan_add_suite(copy.large large_test.c trial.c)
target_link_libraries(test_copy_large PRIVATE copy_layouts)
set_tests_properties(copy.large PROPERTIES LABELS "")

tensorspan_add_pytest(copy.chart test_chart.py)
tensorspan_add_pytest(copy.conversion test_conversion.py)
