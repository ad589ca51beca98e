if(NOT TENSORSPAN_PYTHON_PACKAGE)
  return()
endif()
if(NOT Python_Development.Module_FOUND)
  if(TENSORSPAN_TESTS OR SKBUILD)
    message(FATAL_ERROR "The Python package needs Python 3.11 or later, with its headers.")
  endif()
  message(STATUS "tensorspan: no Python 3.11+ with headers, so the Python package is skipped")
  return()
endif()

# The package is staged here as the wheel lays it out, so PYTHONPATH=build/python finds it.
set(package "${PROJECT_BINARY_DIR}/python/tensorspan")

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(tensorspan_python MODULE ${sources})
target_link_libraries(tensorspan_python PRIVATE tensorspan::tensorspan tspan_cpython Python::Module)
set_target_properties(tensorspan_python PROPERTIES OUTPUT_NAME _native PREFIX "" SUFFIX .abi3.so
                      LIBRARY_OUTPUT_DIRECTORY "${package}" INSTALL_RPATH "$ORIGIN/lib")
tensorspan_optimize_at_link(tensorspan_python)

# Copies the files of `from` and its subfolders that match the patterns to `to`.
set(staged "")
function(stage from to)
  list(TRANSFORM ARGN PREPEND "${from}/")
  file(GLOB_RECURSE names CONFIGURE_DEPENDS RELATIVE "${from}" ${ARGN})
  list(FILTER names EXCLUDE REGEX "^fallback/")
  foreach(name IN LISTS names)
    add_custom_command(OUTPUT "${to}/${name}" DEPENDS "${from}/${name}" COMMENT "Staging ${name}"
                       COMMAND "${CMAKE_COMMAND}" -E copy "${from}/${name}" "${to}/${name}")
    list(APPEND staged "${to}/${name}")
  endforeach()
  set(staged ${staged} PARENT_SCOPE)
endfunction()
stage("${CMAKE_CURRENT_SOURCE_DIR}/tensorspan" "${package}" *.py *.pyi py.typed)
stage("${PROJECT_SOURCE_DIR}/abi" "${package}/include" *.h *.hpp)
stage("${CMAKE_CURRENT_SOURCE_DIR}/include" "${package}/include" *.h)
stage("${TENSORSPAN_DLPACK_INCLUDE_DIR}/dlpack" "${package}/include/dlpack" dlpack.h)
add_custom_target(tensorspan_python_files DEPENDS ${staged})
add_dependencies(tensorspan_python tensorspan_python_files)
file(MAKE_DIRECTORY "${package}")
file(CREATE_LINK ../../lib "${package}/lib" SYMBOLIC)

if(SKBUILD)
  # pyproject.toml makes the package's folder the prefix, so it gets lib/ and include/ too.
  install(TARGETS tensorspan_python LIBRARY DESTINATION . COMPONENT python)
  install(DIRECTORY tensorspan/ DESTINATION . COMPONENT python FILES_MATCHING
          PATTERN *.py PATTERN *.pyi PATTERN py.typed PATTERN __pycache__ EXCLUDE)
endif()

tensorspan_add_folders(.)
