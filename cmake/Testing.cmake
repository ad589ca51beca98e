# What the folders under tests/ and examples/ share. Every test is a CTest test named PART.NAME.

find_package(PkgConfig REQUIRED)
pkg_check_modules(CRITERION REQUIRED IMPORTED_TARGET criterion)
pkg_check_modules(LIBFFI REQUIRED IMPORTED_TARGET libffi)
if(NOT TENSORSPAN_HAS_CUDA)
  message(FATAL_ERROR "The tests need TENSORSPAN_CUDA, for the fake driver.")
endif()
find_path(TENSORSPAN_ONNXRUNTIME_INCLUDE_DIR onnxruntime_c_api.h REQUIRED
          HINTS "${TENSORSPAN_DEPS}/onnxruntime/include" "$ENV{CONDA_PREFIX}/include"
          PATH_SUFFIXES onnxruntime onnxruntime/core/session)

find_program(TENSORSPAN_FRAMEWORKS_PYTHON python HINTS "${TENSORSPAN_DEPS}/frameworks/bin"
             DOC "A Python that has pytest and every framework")
find_program(TENSORSPAN_OLDEST_PYTHON python HINTS "${TENSORSPAN_DEPS}/oldest/bin"
             DOC "A Python that has pytest and the oldest torch and Paddle that are supported")

# With this in its environment, a process loads the fake driver as libcuda.so.1.
set(TENSORSPAN_FAKE_CUDA_DIR "${PROJECT_BINARY_DIR}/fake_cuda")
set(TENSORSPAN_FAKE_CUDA_ENV "LD_LIBRARY_PATH=${TENSORSPAN_FAKE_CUDA_DIR}")

# Criterion exits with 0 after a leak report unless the sanitizer aborts.
set(TENSORSPAN_SANITIZER_ENV "ASAN_OPTIONS=abort_on_error=1:allocator_may_return_null=1"
                             "UBSAN_OPTIONS=print_stacktrace=1:abort_on_error=1")

# A Criterion suite on the fake driver: the test `name` ("core.dlpack"), with the label "c", and the
# target test_<name> with underscores. It links the static core, so it can reach internals too.
function(tensorspan_add_suite name)
  string(REPLACE "." "_" target "test_${name}")
  add_executable(${target} ${ARGN})
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}/core"
                                               "${PROJECT_SOURCE_DIR}/tests")
  target_link_libraries(${target} PRIVATE tensorspan::static fake_cuda PkgConfig::CRITERION)
  # With --wrap, the linker points a sanitizer library's references at the suite's wrappers too.
  set_target_properties(${target} PROPERTIES C_VISIBILITY_PRESET default)
  add_test(NAME ${name} COMMAND ${target} --jobs 2)
  set_tests_properties(${name} PROPERTIES LABELS c TIMEOUT 300
                       ENVIRONMENT "${TENSORSPAN_FAKE_CUDA_ENV};${TENSORSPAN_SANITIZER_ENV}")
endfunction()

# What a Python process needs to use this build.
set(TENSORSPAN_PYTHON_ENV "PYTHONPATH=${PROJECT_BINARY_DIR}/python"
                          "TENSORSPAN_BUILD_DIR=${PROJECT_BINARY_DIR}")

# With this in their environment, the tests that build tensorspan again share one set of objects.
set(TENSORSPAN_CACHED_BUILD_ENV
    "CMAKE_C_COMPILER_LAUNCHER=${PROJECT_SOURCE_DIR}/tests/support/cached-compile")

# pytest, with every framework at hand, on files or folders of the calling folder.
function(tensorspan_add_pytest name)
  add_test(NAME ${name} WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
           COMMAND "${TENSORSPAN_FRAMEWORKS_PYTHON}" -m pytest -q -p no:cacheprovider ${ARGN})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600
                       ENVIRONMENT "${TENSORSPAN_PYTHON_ENV};${TENSORSPAN_CACHED_BUILD_ENV}")
endfunction()

# Where a host that is not Python finds Python, ONNX Runtime and libtorch.
find_library(TENSORSPAN_ONNXRUNTIME_LIBRARY onnxruntime HINTS "${TENSORSPAN_DEPS}/onnxruntime/lib")
find_library(TENSORSPAN_LIBTORCH_LIBRARY torch_cpu HINTS "${TENSORSPAN_DEPS}/frameworks/lib")
set(TENSORSPAN_NATIVE_ENV "TENSORSPAN_PYTHON=${TENSORSPAN_FRAMEWORKS_PYTHON}"
                          "TENSORSPAN_ONNXRUNTIME=${TENSORSPAN_ONNXRUNTIME_LIBRARY}"
                          "TENSORSPAN_LIBTORCH=${TENSORSPAN_LIBTORCH_LIBRARY}")
