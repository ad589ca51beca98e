include(../cpython/PythonBridge.cmake)
tensorspan_add_python_bridge(arrow arrow.c)
