tensorspan_add_python_bridge(cupy cupy.c)
