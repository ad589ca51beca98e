# Never installed. Tests find it through LD_LIBRARY_PATH, or link it.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(fake_cuda SHARED ${sources})
target_include_directories(fake_cuda PUBLIC . PRIVATE "${PROJECT_SOURCE_DIR}/core")
target_include_directories(fake_cuda SYSTEM PUBLIC "${TENSORSPAN_CUDA_INCLUDE_DIR}")
target_link_libraries(fake_cuda PRIVATE tensorspan::headers Threads::Threads)
set_target_properties(fake_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                                           LIBRARY_OUTPUT_DIRECTORY "${TENSORSPAN_FAKE_CUDA_DIR}")

# Its kernels are the real ones, compiled as C.
include("${PROJECT_SOURCE_DIR}/cmake/Kernels.cmake")
foreach(kernel IN LISTS TENSORSPAN_KERNELS)
  string(REGEX MATCH "(.*):(.*)" kernel "${kernel}")
  set(name tsi_${CMAKE_MATCH_1}_${CMAKE_MATCH_2})
  file(CONFIGURE OUTPUT ${name}.c CONTENT [[
#define UNIT @CMAKE_MATCH_2@
#define NAME @name@
#include "dialect.h"
#include "copy/gpu/kernels/@CMAKE_MATCH_1@.cu"
]] @ONLY)
  target_sources(fake_cuda PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/${name}.c")
endforeach()

# So are those that the tests of calls load as a user's.
set(user_kernels "")
foreach(source examples/kernel/saxpy.cu tests/calls/kernels.cu)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/${source}")
  file(READ "${PROJECT_SOURCE_DIR}/${source}" text)
  string(REPLACE "extern \"C\" " "" text "${text}")
  string(APPEND user_kernels "${text}")
endforeach()
file(CONFIGURE OUTPUT user_kernels.inc CONTENT "@user_kernels@" @ONLY)
target_include_directories(fake_cuda PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")

target_compile_options(fake_cuda PRIVATE -fno-strict-aliasing)
target_link_libraries(fake_cuda PRIVATE ${CMAKE_DL_LIBS})
