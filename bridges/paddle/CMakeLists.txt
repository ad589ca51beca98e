tensorspan_add_python_bridge(paddle paddle.c framework.c import.c loans.c lod.c)
