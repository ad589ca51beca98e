# Defines tspan_cpython and tensorspan_add_python_bridge. A bridge's folder may be read before this
# one, so each includes the same file.
include(PythonBridge.cmake)
