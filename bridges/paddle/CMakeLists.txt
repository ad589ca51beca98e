tensorspan_add_python_bridge(paddle paddle.c loans.c)
