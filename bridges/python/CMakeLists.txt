include(../cpython/PythonBridge.cmake)
tensorspan_add_python_bridge(python python.c)
