tensorspan_add_suite(copy_gpu.suites grid.c batch_test.c errors_test.c kernels_test.c memory_test.c
                     non_blocking_test.c packing_test.c routes_test.c staging_test.c)
target_link_libraries(test_copy_gpu_suites PRIVATE copy_layouts)

# These link no driver, so that tests/gpu can run them on a real one.
add_library(copy_gpu_rig OBJECT rig.c)
target_include_directories(copy_gpu_rig SYSTEM PRIVATE "${TENSORSPAN_CUDA_INCLUDE_DIR}")
target_link_libraries(copy_gpu_rig PUBLIC tensorspan::tensorspan copy_layouts ${CMAKE_DL_LIBS})
add_dependencies(copy_gpu_rig fake_cuda)
add_executable(copy_gpu_random random_routes.c)
add_executable(copy_gpu_batches random_batches.c)
target_link_libraries(copy_gpu_random PRIVATE copy_gpu_rig copy_layouts)
target_link_libraries(copy_gpu_batches PRIVATE copy_gpu_rig copy_layouts)
add_test(NAME copy_gpu.random_small COMMAND copy_gpu_random 0 6000 2000)
add_test(NAME copy_gpu.random_large COMMAND copy_gpu_random 100000 900 100000)
add_test(NAME copy_gpu.batches_small COMMAND copy_gpu_batches 0 10000 1000)
add_test(NAME copy_gpu.batches_large COMMAND copy_gpu_batches 100000 1000 100000)
set_tests_properties(copy_gpu.random_small copy_gpu.random_large copy_gpu.batches_small
                     copy_gpu.batches_large PROPERTIES LABELS c TIMEOUT 300
                     ENVIRONMENT "${TENSORSPAN_FAKE_CUDA_ENV};${TENSORSPAN_SANITIZER_ENV}")
