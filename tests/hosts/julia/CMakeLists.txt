# The package's compiled code is kept in the build tree, apart from the user's own depot.
set(package "${PROJECT_SOURCE_DIR}/bindings/julia")
set(julia "${TENSORSPAN_JULIA}" --startup-file=no "--project=${package}")
set(julia_env "JULIA_DEPOT_PATH=${PROJECT_BINARY_DIR}/julia:"
              "TENSORSPAN_LIB_DIR=${PROJECT_BINARY_DIR}/lib")

file(GLOB sources CONFIGURE_DEPENDS "${package}/src/*.jl")
add_custom_command(OUTPUT precompiled DEPENDS ${sources} tensorspan_ffi
                   COMMAND "${CMAKE_COMMAND}" -E env ${julia_env} ${julia} -e "import Tensorspan"
                   COMMAND "${CMAKE_COMMAND}" -E touch precompiled
                   COMMENT "Precompiling the Julia package" VERBATIM)
add_custom_target(julia_package ALL DEPENDS precompiled)
set_target_properties(julia_package PROPERTIES JULIA_COMMAND "${julia}" JULIA_ENV "${julia_env}")

function(add_julia_test name)
  add_test(NAME julia.${name} COMMAND ${ARGN} WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
  set(environment
      ${julia_env} ${TENSORSPAN_PYTHON_ENV} ${TENSORSPAN_NATIVE_ENV} ${TENSORSPAN_FAKE_CUDA_ENV}
      "TENSORSPAN_BRIDGE_PATH=${PROJECT_BINARY_DIR}/test_bridges"
      "TENSORSPAN_INCLUDE_PATH=${PROJECT_SOURCE_DIR}/abi"
      "SAMPLES=${PROJECT_BINARY_DIR}/lib/samples"
      "TENSORSPAN_TVM_FFI=${PROJECT_BINARY_DIR}/lib/samples/libtvm_ffi.so"
      "MODEL=${PROJECT_BINARY_DIR}/tiny.onnx")
  set_tests_properties(julia.${name} PROPERTIES TIMEOUT 600 ENVIRONMENT "${environment}")
endfunction()

# The tests' time is nearly all Julia's compiler's, which -O0 cuts down.
add_julia_test(suite ${julia} -O0 --threads=4 "${package}/test/runtests.jl")
add_julia_test(docs ${julia} -O0 tests/hosts/julia/run_page.jl docs/julia.md)
set_tests_properties(julia.suite julia.docs PROPERTIES FIXTURES_REQUIRED onnx_model)
add_julia_test(channel "${TENSORSPAN_FRAMEWORKS_PYTHON}" tests/hosts/feed.py cpu
               ${julia} -O0 tests/hosts/julia/receiver.jl)

tensorspan_add_pytest(package.julia install_test.py)
set_tests_properties(package.julia PROPERTIES LABELS package TIMEOUT 900)
set_property(TEST package.julia APPEND PROPERTY ENVIRONMENT "JULIA=${TENSORSPAN_JULIA}")
