# C programs that use real frameworks, as a host that is not Python does.
function(add_native_test name)
  add_executable(test_native_${name} ${name}.c harness.c ${ARGN})
  target_link_libraries(test_native_${name} PRIVATE tensorspan Threads::Threads ${CMAKE_DL_LIBS})
  add_test(NAME native.${name} COMMAND test_native_${name})
  set_tests_properties(native.${name} PROPERTIES TIMEOUT 600 ENVIRONMENT "${TENSORSPAN_NATIVE_ENV}")
endfunction()

add_native_test(python_calls python.c)
add_test(NAME native.make_venv
         COMMAND "${TENSORSPAN_FRAMEWORKS_PYTHON}" -m venv --clear --without-pip "caf é")
add_test(NAME native.python_venv COMMAND test_native_python_calls)
set_tests_properties(native.make_venv PROPERTIES FIXTURES_SETUP venv TIMEOUT 120)
set_tests_properties(native.python_venv PROPERTIES FIXTURES_REQUIRED venv TIMEOUT 120 ENVIRONMENT
                     "TENSORSPAN_PYTHON=${CMAKE_CURRENT_BINARY_DIR}/caf é/bin/python")

add_native_test(python_frameworks python.c)
add_native_test(libtorch)

add_native_test(onnxruntime)
target_include_directories(test_native_onnxruntime SYSTEM PRIVATE
                           "${TENSORSPAN_ONNXRUNTIME_INCLUDE_DIR}")
add_test(NAME native.onnx_models COMMAND "${TENSORSPAN_FRAMEWORKS_PYTHON}"
                                         "${CMAKE_CURRENT_SOURCE_DIR}/write_models.py" .)
set_tests_properties(native.onnx_models PROPERTIES FIXTURES_SETUP onnx_models TIMEOUT 120)
set_tests_properties(native.onnxruntime PROPERTIES FIXTURES_REQUIRED onnx_models)

tensorspan_add_pytest(native.libtorch_modes test_libtorch_modes.py)
