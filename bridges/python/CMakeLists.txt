include(../cpython/PythonBridge.cmake)
tensorspan_add_python_bridge(python calls.c python.c)
