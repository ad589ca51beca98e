tensorspan_add_python_bridge(numba numba.c)
