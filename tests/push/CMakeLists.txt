tensorspan_add_suite(push.core values_test.c failures_test.c)
