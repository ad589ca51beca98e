# An extension of its own, so that only a program which calls C functions needs libffi.
if(NOT TARGET tensorspan_libffi)
  return()
endif()

add_library(tensorspan_python_calls MODULE arguments.c callable.c module.c results.c ../arguments.c
                                           ../errors.c)
target_include_directories(tensorspan_python_calls PRIVATE ..)
target_link_libraries(tensorspan_python_calls PRIVATE tensorspan::ffi tspan_cpython Python::Module)
set_target_properties(tensorspan_python_calls PROPERTIES OUTPUT_NAME _calls PREFIX "" SUFFIX .abi3.so
                      LIBRARY_OUTPUT_DIRECTORY "${package}" INSTALL_RPATH "$ORIGIN/lib")
tensorspan_optimize_at_link(tensorspan_python_calls)
if(SKBUILD)
  install(TARGETS tensorspan_python_calls LIBRARY DESTINATION . COMPONENT python)
endif()
