tensorspan_add_suite(arrow.core arrow_test.c)
tensorspan_add_pytest(arrow.pyarrow test_pyarrow.py)
