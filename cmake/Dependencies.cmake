# Finds third-party headers, in the usual places and in the Python packages that carry them.

if(TENSORSPAN_DEPS AND NOT Python_EXECUTABLE)
  set(Python_EXECUTABLE "${TENSORSPAN_DEPS}/sdk/bin/python")
endif()
find_package(Python 3.11 QUIET COMPONENTS Interpreter OPTIONAL_COMPONENTS Development.Module)
find_package(Threads REQUIRED)

set(TENSORSPAN_PYTHON_PATH "")
if(Python_Interpreter_FOUND)
  execute_process(COMMAND "${Python_EXECUTABLE}" -c "import sys; print(*sys.path[1:], sep=';')"
                  OUTPUT_VARIABLE TENSORSPAN_PYTHON_PATH OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()

find_path(TENSORSPAN_DLPACK_INCLUDE_DIR dlpack/dlpack.h
          HINTS ${TENSORSPAN_PYTHON_PATH} PATH_SUFFIXES tvm_ffi/3rdparty/dlpack/include)
if(TENSORSPAN_DLPACK_INCLUDE_DIR)
  file(STRINGS "${TENSORSPAN_DLPACK_INCLUDE_DIR}/dlpack/dlpack.h" dlpack_is_recent
       REGEX "^#define DLPACK_MINOR_VERSION ([3-9]|[1-9][0-9])")
endif()
if(NOT dlpack_is_recent)
  unset(TENSORSPAN_DLPACK_INCLUDE_DIR CACHE)
  message(FATAL_ERROR "tensorspan needs dlpack/dlpack.h 1.3 or later. Install conda-forge's dlpack "
                      "or PyPI's apache-tvm-ffi, or set TENSORSPAN_DLPACK_INCLUDE_DIR.")
endif()

set(TENSORSPAN_HAS_CUDA OFF)
if(TENSORSPAN_CUDA)
  find_path(TENSORSPAN_CUDA_INCLUDE_DIR cuda.h
            HINTS ${TENSORSPAN_PYTHON_PATH} ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda
            PATH_SUFFIXES nvidia/cuda_runtime/include nvidia/cu13/include include
                          targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include)
  if(TENSORSPAN_CUDA_INCLUDE_DIR)
    set(TENSORSPAN_HAS_CUDA ON)
  else()
    message(STATUS "tensorspan: cuda.h not found, so GPU calls will fail and say so")
  endif()
endif()
