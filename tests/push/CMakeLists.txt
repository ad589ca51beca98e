tensorspan_add_suite(push.core values_test.c failures_test.c)

tensorspan_add_pytest(push.python test_push.py)

# Apart, because the others fork, which a process with these frameworks' threads must not.
tensorspan_add_pytest(push.frameworks test_frameworks.py)
