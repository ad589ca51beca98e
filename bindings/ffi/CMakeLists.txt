if(NOT TARGET tensorspan_libffi)
  return()
endif()

add_library(tensorspan_ffi SHARED call.c closure.c core_functions.c error.c function.c lookup.c
                                  queue.c release.c signature.c value.c)
add_library(tensorspan::ffi ALIAS tensorspan_ffi)
target_link_libraries(tensorspan_ffi PUBLIC tensorspan::tensorspan
                                     PRIVATE tensorspan_libffi Threads::Threads)
set_target_properties(tensorspan_ffi PROPERTIES VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR} EXPORT_NAME ffi INSTALL_RPATH "$ORIGIN")
# A framework may call tspan_ffi_queue_release after the host has unloaded its module.
target_link_options(tensorspan_ffi PRIVATE "LINKER:-z,nodelete" "LINKER:-Bsymbolic-functions")
tensorspan_version_symbols(tensorspan_ffi)
