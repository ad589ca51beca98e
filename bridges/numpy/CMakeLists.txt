tensorspan_add_python_bridge(numpy numpy.c)
