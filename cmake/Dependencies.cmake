# Finds third-party headers, in the usual places and in the Python packages that carry them.

find_package(Threads REQUIRED)

# Says what a build lacks. The tests need everything.
function(tensorspan_report_missing text)
  if(TENSORSPAN_TESTS)
    message(FATAL_ERROR "tensorspan: ${text}. The tests need it; tools/dev test sets it up.")
  endif()
  message(NOTICE "tensorspan: ${text}")
  file(APPEND "${PROJECT_BINARY_DIR}/missing.txt" "${text}\n")
endfunction()
file(WRITE "${PROJECT_BINARY_DIR}/missing.txt" "")

# Validates the folder in the cache variable `variable`: forgets it unless `header` in it defines
# `macro` as at least `least`.
function(tensorspan_require_version variable header macro least)
  if(${variable})
    file(STRINGS "${${variable}}/${header}" line REGEX "^#define ${macro}[ \t]+[0-9]+")
    string(REGEX MATCH "[ \t][0-9]+" number "${line}")
    string(STRIP "${number}" number)
    if(NOT number GREATER_EQUAL least)
      message(STATUS "tensorspan: ${${variable}}/${header} is too old to use")
      unset(${variable} CACHE)
      set(${variable} "" PARENT_SCOPE)
    endif()
  endif()
endfunction()

# ---- Python ----------------------------------------------------------------------------------

if(TENSORSPAN_DEPS AND NOT Python_EXECUTABLE)
  set(Python_EXECUTABLE "${TENSORSPAN_DEPS}/sdk/bin/python")
endif()
# FindPython caches its answer, which would change the choice of a project that includes this one.
if(TENSORSPAN_PYTHON_PACKAGE)
  find_package(Python 3.11 QUIET COMPONENTS Interpreter OPTIONAL_COMPONENTS Development.Module)
endif()
find_program(TENSORSPAN_PYTHON_PROGRAM NAMES ${Python_EXECUTABLE} $ENV{TENSORSPAN_PYTHON} python3
             NO_CACHE)

# The folder of its headers, and then the folders of its packages.
set(TENSORSPAN_PYTHON_PATH "")
if(TENSORSPAN_PYTHON_PROGRAM)
  execute_process(COMMAND "${TENSORSPAN_PYTHON_PROGRAM}" -c "import sys; del sys.path[0]
import sysconfig; print(sysconfig.get_path('include'), *sys.path, sep=';')"
                  OUTPUT_VARIABLE TENSORSPAN_PYTHON_PATH OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()

# The bridges use the stable ABI, so the headers of any Python from 3.11 on serve every other.
set(python_folders "")
foreach(minor RANGE 11 20)
  list(APPEND python_folders python3.${minor})
endforeach()
foreach(hints "${Python_INCLUDE_DIRS};${TENSORSPAN_PYTHON_PATH}" "")
  find_path(TENSORSPAN_PYTHON_INCLUDE_DIR Python.h HINTS ${hints} PATH_SUFFIXES ${python_folders})
  tensorspan_require_version(TENSORSPAN_PYTHON_INCLUDE_DIR patchlevel.h PY_MINOR_VERSION 11)
  if(TENSORSPAN_PYTHON_INCLUDE_DIR)
    break()
  endif()
  unset(TENSORSPAN_PYTHON_INCLUDE_DIR)
endforeach()
if(NOT TENSORSPAN_PYTHON_INCLUDE_DIR AND TENSORSPAN_BRIDGES)
  tensorspan_report_missing("no headers of Python 3.11 or later (Debian: python3-dev), so there \
are no bridges to Python's frameworks")
endif()

# ---- DLPack ----------------------------------------------------------------------------------

find_path(TENSORSPAN_DLPACK_INCLUDE_DIR dlpack/dlpack.h
          HINTS ${TENSORSPAN_PYTHON_PATH} PATH_SUFFIXES tvm_ffi/3rdparty/dlpack/include)
tensorspan_require_version(TENSORSPAN_DLPACK_INCLUDE_DIR dlpack/dlpack.h DLPACK_MINOR_VERSION 3)
if(NOT TENSORSPAN_DLPACK_INCLUDE_DIR)
  if(TENSORSPAN_TESTS)
    tensorspan_report_missing("no dlpack/dlpack.h 1.3 or later")
  endif()
  message(STATUS "tensorspan: no dlpack.h 1.3 or later, so its own declarations are used")
  set(TENSORSPAN_DLPACK_INCLUDE_DIR "${PROJECT_SOURCE_DIR}/abi/fallback")
endif()

# ---- CUDA ------------------------------------------------------------------------------------

set(TENSORSPAN_HAS_CUDA OFF)
if(TENSORSPAN_CUDA)
  find_path(TENSORSPAN_CUDA_INCLUDE_DIR cuda.h
            HINTS ${TENSORSPAN_PYTHON_PATH} ENV CUDA_HOME ENV CUDA_PATH ENV CONDA_PREFIX
            PATHS /usr/local/cuda /opt/cuda
            PATH_SUFFIXES nvidia/cuda_runtime/include nvidia/cu13/include include
                          targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include)
  tensorspan_require_version(TENSORSPAN_CUDA_INCLUDE_DIR cuda.h CUDA_VERSION 12040)
  if(TENSORSPAN_CUDA_INCLUDE_DIR)
    set(TENSORSPAN_HAS_CUDA ON)
  else()
    tensorspan_report_missing("no cuda.h 12.4 or later, so this build has no GPU support; for \
that, set CUDA_HOME to a CUDA toolkit and build again")
  endif()
endif()

# ---- libffi ----------------------------------------------------------------------------------

# pkg-config is only a hint: a machine may have libffi without it.
find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(TENSORSPAN_LIBFFI_HINT QUIET libffi)
endif()
find_path(TENSORSPAN_LIBFFI_INCLUDE_DIR ffi.h HINTS ${TENSORSPAN_LIBFFI_HINT_INCLUDE_DIRS})
find_library(TENSORSPAN_LIBFFI_LIBRARY ffi HINTS ${TENSORSPAN_LIBFFI_HINT_LIBRARY_DIRS})
if(TENSORSPAN_LIBFFI_INCLUDE_DIR AND TENSORSPAN_LIBFFI_LIBRARY)
  add_library(tensorspan_libffi UNKNOWN IMPORTED GLOBAL)
  set_target_properties(tensorspan_libffi PROPERTIES IMPORTED_LOCATION "${TENSORSPAN_LIBFFI_LIBRARY}"
                        INTERFACE_INCLUDE_DIRECTORIES "${TENSORSPAN_LIBFFI_INCLUDE_DIR}")
elseif(TENSORSPAN_VENDORED)
  message(FATAL_ERROR "tensorspan needs libffi and its headers (Debian: libffi-dev; Fedora: "
                      "libffi-devel).")
else()
  tensorspan_report_missing("no libffi with headers (Debian: libffi-dev), so there is no \
libtensorspan_ffi, which calls C functions")
endif()
