# The system's interpreters cannot load libraries that were built with a sanitizer.
if(TENSORSPAN_SANITIZE)
  return()
endif()

find_program(TENSORSPAN_BUSTED busted REQUIRED)

function(add_lua_test name)
  add_test(NAME ${name} COMMAND ${ARGN} WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  set(environment ${TENSORSPAN_FAKE_CUDA_ENV} ${TENSORSPAN_PYTHON_ENV} ${TENSORSPAN_NATIVE_ENV}
                  "TENSORSPAN_BRIDGE_PATH=${PROJECT_BINARY_DIR}/test_bridges"
                  "TENSORSPAN_TVM_FFI=${PROJECT_BINARY_DIR}/lib/samples/libtvm_ffi.so")
  set_tests_properties(${name} PROPERTIES TIMEOUT 300 ENVIRONMENT "${environment}")
endfunction()

# A machine with a GPU may have no Lua, so tests/gpu gets interpreters that carry their own, and
# everything else that they load.
set(carried "${PROJECT_BINARY_DIR}/lib/lua_tests")
file(REAL_PATH "${pkgcfg_lib_LIBFFI_ffi}" libffi)
string(REGEX MATCH "libffi\\.so\\.[0-9]+" libffi_soname "${libffi}")
configure_file("${libffi}" "${carried}/${libffi_soname}" COPYONLY)
add_custom_command(OUTPUT "${carried}/tspan_bridge_ffi_test.so" DEPENDS tspan_bridge_ffi_test
                   COMMAND "${CMAKE_COMMAND}" -E copy "$<TARGET_FILE:tspan_bridge_ffi_test>"
                           "${carried}")

foreach(lua lua luajit)
  find_library(TENSORSPAN_${lua}_ARCHIVE "lib${TENSORSPAN_${lua}_LIBRARIES}.a" REQUIRED)
  add_executable(${lua}_runner runner.c)
  target_include_directories(${lua}_runner SYSTEM PRIVATE ${TENSORSPAN_${lua}_INCLUDE_DIRS})
  target_link_libraries(${lua}_runner PRIVATE -Wl,--whole-archive "${TENSORSPAN_${lua}_ARCHIVE}"
                                              -Wl,--no-whole-archive m ${CMAKE_DL_LIBS})
  set_target_properties(${lua}_runner PROPERTIES ENABLE_EXPORTS ON)
  add_dependencies(${lua}_runner tensorspan_${lua})

  set(interpreter "${PROJECT_BINARY_DIR}/${lua}")
  add_lua_test(${lua}.specs "${interpreter}" "${TENSORSPAN_BUSTED}" .)
  set_tests_properties(${lua}.specs PROPERTIES FIXTURES_REQUIRED onnx_model)
  add_lua_test(${lua}.channel "${TENSORSPAN_FRAMEWORKS_PYTHON}" ../hosts/feed.py cpu
               "${interpreter}" receiver.lua)
endforeach()
target_sources(lua_runner PRIVATE "${carried}/tspan_bridge_ffi_test.so")

# What runs on a card must also pass on the fake driver.
add_lua_test(lua.gpu_suite "${TENSORSPAN_FRAMEWORKS_PYTHON}" -m pytest -q -p no:cacheprovider
             ../gpu/test_lua.py)
set_tests_properties(lua.gpu_suite PROPERTIES FAIL_REGULAR_EXPRESSION skipped)

tensorspan_add_pytest(package.rock rock_test.py)
set_tests_properties(package.rock PROPERTIES LABELS package TIMEOUT 900)
