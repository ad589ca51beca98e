find_path(TENSORSPAN_ONNXRUNTIME_INCLUDE_DIR onnxruntime_c_api.h
          HINTS "${TENSORSPAN_DEPS}/onnxruntime/include" "$ENV{CONDA_PREFIX}/include"
          PATH_SUFFIXES onnxruntime onnxruntime/core/session)
if(TENSORSPAN_ONNXRUNTIME_INCLUDE_DIR)
  file(STRINGS "${TENSORSPAN_ONNXRUNTIME_INCLUDE_DIR}/onnxruntime_c_api.h" onnxruntime_is_recent
       REGEX "^#define ORT_API_VERSION (2[2-9]|[3-9][0-9])")
endif()
if(NOT onnxruntime_is_recent)
  if(TENSORSPAN_TESTS)
    message(FATAL_ERROR "The tests need onnxruntime_c_api.h 1.22 or later. tools/dev test sets it up.")
  endif()
  message(STATUS "tensorspan: onnxruntime_c_api.h 1.22 or later not found, so its bridge is skipped")
  return()
endif()

tensorspan_add_bridge(onnxruntime bridge.c handle.c model.c run.c runtime.c value.c)
target_include_directories(tspan_bridge_onnxruntime SYSTEM PRIVATE
                           "${TENSORSPAN_ONNXRUNTIME_INCLUDE_DIR}")
target_link_libraries(tspan_bridge_onnxruntime PRIVATE tensorspan_bridge_support)
