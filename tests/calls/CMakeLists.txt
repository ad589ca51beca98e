# The target call_samples puts code that knows nothing of tensorspan in lib/samples/, for the tests
# of every language: saxpy.so and saxpy.ptx from examples/kernel, functions.so, kernels.ptx,
# kernels.cubin and tvm_module.so. The fake driver runs the PTX files' kernels.
set(samples "${PROJECT_BINARY_DIR}/lib/samples")
set(example "${PROJECT_SOURCE_DIR}/examples/kernel")
file(MAKE_DIRECTORY "${samples}")

add_executable(calls_nvrtc nvrtc.c)
target_include_directories(calls_nvrtc SYSTEM PRIVATE "${TENSORSPAN_NVRTC_INCLUDE_DIR}")
target_link_libraries(calls_nvrtc PRIVATE "${TENSORSPAN_NVRTC_LIBRARY}")
set_target_properties(calls_nvrtc PROPERTIES COMPILE_OPTIONS "" LINK_OPTIONS ""
                      RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
get_filename_component(nvrtc_dir "${TENSORSPAN_NVRTC_LIBRARY}" DIRECTORY)

function(compile_for_gpu source name)
  add_custom_command(OUTPUT "${samples}/${name}" DEPENDS calls_nvrtc "${source}" VERBATIM
                     COMMAND "${CMAKE_COMMAND}" -E env "LD_LIBRARY_PATH=${nvrtc_dir}"
                             $<TARGET_FILE:calls_nvrtc> "${source}" "${samples}/${name}")
endfunction()
compile_for_gpu("${example}/saxpy.cu" saxpy.ptx)
compile_for_gpu("${CMAKE_CURRENT_SOURCE_DIR}/kernels.cu" kernels.ptx)
compile_for_gpu("${CMAKE_CURRENT_SOURCE_DIR}/kernels.cu" kernels.cubin)
add_custom_target(call_samples ALL DEPENDS "${samples}/saxpy.ptx" "${samples}/kernels.ptx"
                                           "${samples}/kernels.cubin")

foreach(source "${example}/saxpy.c" functions.c tvm_module.c)
  get_filename_component(name "${source}" NAME_WE)
  add_library(sample_${name} MODULE "${source}")
  target_compile_options(sample_${name} PRIVATE -Wno-missing-prototypes)
  set_target_properties(sample_${name} PROPERTIES OUTPUT_NAME ${name} PREFIX ""
                        C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY "${samples}")
  add_dependencies(call_samples sample_${name})
endforeach()
target_include_directories(sample_tvm_module SYSTEM PRIVATE "${TENSORSPAN_TVM_FFI_INCLUDE_DIR}"
                                                            "${TENSORSPAN_DLPACK_INCLUDE_DIR}"
                                                            "${TENSORSPAN_CUDA_INCLUDE_DIR}")
target_link_libraries(sample_tvm_module PRIVATE ${CMAKE_DL_LIBS})

# For TENSORSPAN_TVM_FFI, in hosts that are not Python and on a machine that lacks the package.
find_library(TENSORSPAN_TVM_FFI_LIBRARY tvm_ffi REQUIRED
             HINTS "${TENSORSPAN_TVM_FFI_INCLUDE_DIR}/../lib")
configure_file("${TENSORSPAN_TVM_FFI_LIBRARY}" "${samples}/libtvm_ffi.so" COPYONLY)

# It links the shared libraries, as a host does.
add_executable(test_calls arrays_test.c kernel_test.c library_test.c tvm_test.c)
target_include_directories(test_calls PRIVATE ..)
target_compile_definitions(test_calls PRIVATE SAMPLES="${samples}/")
target_link_libraries(test_calls PRIVATE tensorspan::ffi fake_cuda PkgConfig::CRITERION)
# ASan can follow a C++ exception, as tvm-ffi throws, only if the C++ library is there at the start.
target_link_libraries(test_calls PRIVATE -Wl,--no-as-needed -l:libstdc++.so.6)
add_dependencies(test_calls call_samples tspan_bridge_tvm_ffi)
add_test(NAME calls.suites COMMAND test_calls --jobs 2)
set(tvm_library "TENSORSPAN_TVM_FFI=${samples}/libtvm_ffi.so")
set_tests_properties(calls.suites PROPERTIES LABELS c TIMEOUT 120 ENVIRONMENT
                     "${TENSORSPAN_FAKE_CUDA_ENV};${TENSORSPAN_SANITIZER_ENV};${tvm_library}")

tensorspan_add_pytest(calls.python --ignore fake_gpu)

# A process of its own, since some frameworks would take the fake driver for a real one.
tensorspan_add_pytest(calls.fake_gpu fake_gpu)
set_property(TEST calls.fake_gpu APPEND PROPERTY ENVIRONMENT "${TENSORSPAN_FAKE_CUDA_ENV}")
