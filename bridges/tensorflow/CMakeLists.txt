include(../cpython/PythonBridge.cmake)
tensorspan_add_python_bridge(tensorflow tensorflow.c)
