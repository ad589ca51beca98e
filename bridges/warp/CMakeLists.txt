tensorspan_add_python_bridge(warp warp.c)
