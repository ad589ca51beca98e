# The probe is Python source, so that it can be linted. The plugin carries it as a C string.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS probe.py)
file(READ probe.py probe_bytes HEX)
string(REGEX REPLACE "(..)" "0x\\1," probe_bytes "${probe_bytes}")
file(CONFIGURE OUTPUT probe_source.inc CONTENT "${probe_bytes}0\n")

tensorspan_add_bridge(libpython bridge.c interpreter.c probe.c)
target_include_directories(tspan_bridge_libpython PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(tspan_bridge_libpython PRIVATE tensorspan_bridge_support)
