tensorspan_add_python_bridge(arrow arrow.c)
