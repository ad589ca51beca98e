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

file(GLOB modules CONFIGURE_DEPENDS tensorspan/*.py tensorspan/*.pyi tensorspan/py.typed)
file(GLOB headers CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/abi/*.h")
list(FILTER headers EXCLUDE REGEX "_ffi\\.h$")
set(dlpack_header "${TENSORSPAN_DLPACK_INCLUDE_DIR}/dlpack/dlpack.h")

set(staged "")
macro(stage folder)
  foreach(source ${ARGN})
    get_filename_component(name "${source}" NAME)
    add_custom_command(OUTPUT "${folder}/${name}" DEPENDS "${source}" COMMENT "Staging ${name}"
                       COMMAND "${CMAKE_COMMAND}" -E copy "${source}" "${folder}/${name}")
    list(APPEND staged "${folder}/${name}")
  endforeach()
endmacro()
stage("${package}" ${modules})
stage("${package}/include" ${headers})
stage("${package}/include/dlpack" "${dlpack_header}")
add_custom_target(tensorspan_python_files DEPENDS ${staged})
add_dependencies(tensorspan_python tensorspan_python_files)
file(MAKE_DIRECTORY "${package}")
file(CREATE_LINK ../../lib "${package}/lib" SYMBOLIC)

if(SKBUILD)
  # pyproject.toml installs this component and the bridges into the package's folder.
  install(TARGETS tensorspan_python LIBRARY DESTINATION . COMPONENT python)
  install(FILES ${modules} DESTINATION . COMPONENT python)
  install(FILES ${headers} DESTINATION include COMPONENT python)
  install(FILES "${dlpack_header}" DESTINATION include/dlpack COMPONENT python)

  # A wheel holds no links. The core goes in under its soname, and a linker script stands in for
  # libtensorspan.so: a second copy could become a second core in one process.
  set_target_properties(tensorspan PROPERTIES VERSION ${PROJECT_VERSION_MAJOR})
  install(TARGETS tensorspan LIBRARY DESTINATION lib COMPONENT python NAMELINK_SKIP)
  file(GENERATE OUTPUT libtensorspan.so CONTENT "INPUT($<TARGET_SONAME_FILE_NAME:tensorspan>)\n")
  install(FILES "${CMAKE_CURRENT_BINARY_DIR}/libtensorspan.so" DESTINATION lib COMPONENT python)
endif()

tensorspan_add_folders(.)
