# Every use has the same folder, flags and features, so that each crate is compiled once.
set(cargo "${CMAKE_COMMAND}" -E env "TENSORSPAN_LIB_DIR=${PROJECT_BINARY_DIR}/lib"
          "CARGO_TARGET_DIR=${PROJECT_BINARY_DIR}/cargo"
          "RUSTFLAGS=-Clink-arg=-Wl,-rpath,$ORIGIN/../lib" "${TENSORSPAN_CARGO}")
set(everything --quiet --locked --workspace --all-features)

set(programs example_rust rust_cudarc rust_receiver rust_streams)
list(TRANSFORM programs PREPEND "${PROJECT_BINARY_DIR}/cargo/debug/")
add_custom_target(rust_programs ALL
                  COMMAND ${cargo} build ${everything} --bins --tests
                  COMMAND "${CMAKE_COMMAND}" -E copy_if_different ${programs}
                          "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}"
                  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}" COMMENT "Building the Rust crates"
                  VERBATIM)
add_dependencies(rust_programs tensorspan_ffi)
file(MAKE_DIRECTORY "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")

set(samples "${PROJECT_BINARY_DIR}/lib/samples")

function(add_rust_test name)
  add_test(NAME rust.${name} COMMAND ${ARGN} WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
  set(environment
      ${TENSORSPAN_PYTHON_ENV}
      "${TENSORSPAN_FAKE_CUDA_ENV}:${PROJECT_BINARY_DIR}/lib"
      "TENSORSPAN_BRIDGE_PATH=${PROJECT_BINARY_DIR}/test_bridges"
      "TENSORSPAN_INCLUDE_PATH=${PROJECT_SOURCE_DIR}/abi:${TENSORSPAN_DLPACK_INCLUDE_DIR}"
      ${TENSORSPAN_NATIVE_ENV}
      "SAMPLES=${samples}"
      "TENSORSPAN_TVM_FFI=${samples}/libtvm_ffi.so"
      "MODEL=${PROJECT_BINARY_DIR}/tiny.onnx")
  set_tests_properties(rust.${name} PROPERTIES TIMEOUT 300 ENVIRONMENT "${environment}")
endfunction()

add_rust_test(crates ${cargo} test ${everything} --tests)
# One process loads torch, ONNX Runtime and tvm-ffi in any order, so it needs the newest C++ library.
get_filename_component(frameworks_bin "${TENSORSPAN_FRAMEWORKS_PYTHON}" DIRECTORY)
set_property(TEST rust.crates APPEND PROPERTY ENVIRONMENT
             "LD_PRELOAD=${frameworks_bin}/../lib/libstdc++.so.6")
add_rust_test(docs ${cargo} test ${everything} --doc)
set_tests_properties(rust.crates rust.docs PROPERTIES FIXTURES_REQUIRED onnx_model)
add_rust_test(streams "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/rust_streams")
add_rust_test(cudarc "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/rust_cudarc" "${samples}/saxpy.ptx")
add_rust_test(channel "${TENSORSPAN_FRAMEWORKS_PYTHON}" tests/hosts/feed.py cpu
              "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/rust_receiver")
add_rust_test(gpu_channel "${TENSORSPAN_FRAMEWORKS_PYTHON}" tests/hosts/feed.py cuda:0
              "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/rust_receiver" --gpu)

tensorspan_add_pytest(package.rust test_cargo.py)
set_tests_properties(package.rust PROPERTIES LABELS package TIMEOUT 900)
set_property(TEST package.rust APPEND PROPERTY ENVIRONMENT "CARGO=${TENSORSPAN_CARGO}"
             ${TENSORSPAN_CACHED_BUILD_ENV})
