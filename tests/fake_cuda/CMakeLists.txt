# Never installed. Tests find it through LD_LIBRARY_PATH, or link it.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(fake_cuda SHARED ${sources})
target_include_directories(fake_cuda PUBLIC . PRIVATE "${PROJECT_SOURCE_DIR}/core")
target_include_directories(fake_cuda SYSTEM PUBLIC "${TENSORSPAN_CUDA_INCLUDE_DIR}")
target_link_libraries(fake_cuda PRIVATE tensorspan::headers Threads::Threads)
set_target_properties(fake_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                                           LIBRARY_OUTPUT_DIRECTORY "${TENSORSPAN_FAKE_CUDA_DIR}")
