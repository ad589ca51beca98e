tensorspan_add_suite(push.core values_test.c failures_test.c)

tensorspan_add_pytest(push.python test_push.py)
