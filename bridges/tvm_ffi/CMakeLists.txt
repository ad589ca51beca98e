find_path(TENSORSPAN_TVM_FFI_INCLUDE_DIR tvm/ffi/c_api.h
          HINTS ${TENSORSPAN_PYTHON_PATH} "$ENV{CONDA_PREFIX}/include" PATH_SUFFIXES tvm_ffi/include)
if(NOT TENSORSPAN_TVM_FFI_INCLUDE_DIR)
  tensorspan_report_missing("no tvm/ffi/c_api.h (PyPI: apache-tvm-ffi), so tvm-ffi modules cannot \
be called")
  return()
endif()

tensorspan_add_bridge(tvm_ffi bridge.c values.c)
target_include_directories(tspan_bridge_tvm_ffi SYSTEM PRIVATE "${TENSORSPAN_TVM_FFI_INCLUDE_DIR}")
target_link_libraries(tspan_bridge_tvm_ffi PRIVATE tensorspan_bridge_support)
