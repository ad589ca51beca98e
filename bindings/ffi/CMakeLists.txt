if(NOT TARGET tensorspan_libffi)
  return()
endif()

add_library(tensorspan_ffi SHARED arrays.c call.c closure.c core_functions.c error.c function.c
                                  kernel.c library.c lookup.c operands.c queue.c registers.c
                                  release.c signature.c tvm.c types.c value.c
                                  ../../common/support/signals.c)
add_library(tensorspan::ffi ALIAS tensorspan_ffi)
target_link_libraries(tensorspan_ffi PUBLIC tensorspan::tensorspan
                                     PRIVATE tensorspan_libffi Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(tensorspan_ffi PROPERTIES VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR} EXPORT_NAME ffi INSTALL_RPATH "$ORIGIN")
# A framework may call tspan_ffi_queue_release after the host has unloaded its module.
target_link_options(tensorspan_ffi PRIVATE "LINKER:-z,nodelete" "LINKER:-Bsymbolic-functions")
tensorspan_version_symbols(tensorspan_ffi)
tensorspan_optimize_at_link(tensorspan_ffi)
