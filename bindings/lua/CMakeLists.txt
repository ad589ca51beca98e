# Users install the rock. This builds the same module for the tests and examples, once for each
# interpreter, as lib/<interpreter>/tensorspan/ with its Lua files beside it. The scripts `lua` and
# `luajit` in the build folder run the system's interpreters with it on their paths.
if(NOT TENSORSPAN_TESTS OR TENSORSPAN_SANITIZE)
  return()
endif()

find_package(PkgConfig REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS native/*.c)
file(GLOB scripts CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" tensorspan/*.lua)

function(add_lua_module name package)
  pkg_check_modules(TENSORSPAN_${name} REQUIRED ${package})
  find_program(TENSORSPAN_${name}_PROGRAM ${package} REQUIRED)
  set(folder "${PROJECT_BINARY_DIR}/lib/${name}")
  foreach(script IN LISTS scripts)
    configure_file(${script} "${folder}/${script}" COPYONLY)
  endforeach()

  add_library(tensorspan_${name} MODULE ${sources})
  target_include_directories(tensorspan_${name} SYSTEM PRIVATE ${TENSORSPAN_${name}_INCLUDE_DIRS})
  target_link_libraries(tensorspan_${name} PRIVATE tensorspan::ffi m)
  set_target_properties(tensorspan_${name} PROPERTIES PREFIX "" OUTPUT_NAME native
                        LIBRARY_OUTPUT_DIRECTORY "${folder}/tensorspan")

  set(program "${TENSORSPAN_${name}_PROGRAM}")
  configure_file(interpreter.sh.in "${PROJECT_BINARY_DIR}/${name}" @ONLY)
endfunction()

add_lua_module(lua lua5.4)
add_lua_module(luajit luajit)
