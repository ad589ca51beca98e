tensorspan_add_python_bridge(python calls.c python.c)
