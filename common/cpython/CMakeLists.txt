if(TENSORSPAN_PYTHON_INCLUDE_DIR)
  add_library(tspan_cpython STATIC accessor.c bridge.c buffer.c dlpack.c dtypes.c exceptions.c
                                   format.c interface.c interpreter.c lender.c objects.c)
  target_compile_definitions(tspan_cpython PUBLIC Py_LIMITED_API=0x030B0000)
  target_include_directories(tspan_cpython PUBLIC .)
  target_include_directories(tspan_cpython SYSTEM PUBLIC "${TENSORSPAN_PYTHON_INCLUDE_DIR}")
  target_link_libraries(tspan_cpython PUBLIC tensorspan_bridge_support)
  tensorspan_optimize_at_link(tspan_cpython)
endif()

# tensorspan_add_bridge for a plugin built on cpython.h. It links no libpython: the process that
# loads it supplies those symbols.
function(tensorspan_add_python_bridge name)
  if(TARGET tspan_cpython)
    tensorspan_add_bridge(${name} ${ARGN})
    target_link_libraries(tspan_bridge_${name} PRIVATE tspan_cpython)
    tensorspan_optimize_at_link(tspan_bridge_${name})
  endif()
endfunction()
