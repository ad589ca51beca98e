# One set of objects makes both libraries. Each subfolder adds its sources to it.
add_library(tensorspan_objects OBJECT)
target_include_directories(tensorspan_objects PRIVATE .)
target_link_libraries(tensorspan_objects PRIVATE tensorspan::headers)
target_compile_options(tensorspan_objects PRIVATE -fno-semantic-interposition)
if(TENSORSPAN_HAS_CUDA)
  target_include_directories(tensorspan_objects SYSTEM PRIVATE "${TENSORSPAN_CUDA_INCLUDE_DIR}")
endif()

include(CheckCSourceCompiles)
check_c_source_compiles("#define _GNU_SOURCE\n#include <sys/mman.h>
int main(void) { return MFD_CLOEXEC; }" TENSORSPAN_LIBC_HAS_MEMFD)
if(NOT TENSORSPAN_LIBC_HAS_MEMFD)
  set(old_glibc "${PROJECT_SOURCE_DIR}/cmake/old_glibc")
  target_compile_options(tensorspan_objects PRIVATE "-idirafter${old_glibc}"
                                                    "-include${old_glibc}/old_glibc.h")
endif()

tensorspan_add_folders(.)

add_library(tensorspan SHARED $<TARGET_OBJECTS:tensorspan_objects>)

# The files that use TSI_STATIC_TLS are compiled again for the static library.
set(twice "tensor/(collect|release)\\.c")
add_library(tensorspan_static STATIC tensor/collect.c tensor/release.c
            "$<FILTER:$<TARGET_OBJECTS:tensorspan_objects>,EXCLUDE,${twice}>")
add_dependencies(tensorspan_static tensorspan_objects)
target_compile_definitions(tensorspan_static PRIVATE TSI_STATIC_CORE)
target_include_directories(tensorspan_static PRIVATE .)

add_library(tensorspan::tensorspan ALIAS tensorspan)
add_library(tensorspan::static ALIAS tensorspan_static)
foreach(library tensorspan tensorspan_static)
  target_link_libraries(${library} PUBLIC tensorspan::headers PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  set_target_properties(${library} PROPERTIES OUTPUT_NAME tensorspan)
endforeach()
set_target_properties(tensorspan PROPERTIES VERSION ${PROJECT_VERSION}
                                            SOVERSION ${PROJECT_VERSION_MAJOR})
# Deleters and worker threads run the core's code, so it stays when a host unloads its module.
target_link_options(tensorspan PRIVATE "LINKER:-z,nodelete" "LINKER:-Bsymbolic-functions")
tensorspan_version_symbols(tensorspan)
